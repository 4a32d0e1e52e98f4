"""From an issue to the code that it is about."""
