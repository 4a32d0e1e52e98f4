"""RepoPilot: repairs for Python repositories that carry their own proof."""
