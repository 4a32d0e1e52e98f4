"""The user's repository, read and never written."""
