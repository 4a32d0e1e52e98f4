"""Suite runners and metrics."""
