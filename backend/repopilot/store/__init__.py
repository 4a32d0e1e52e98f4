"""What RepoPilot keeps on disk: blobs, tables, the trace and locks."""
