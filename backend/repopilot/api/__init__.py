"""The HTTP interface and the workbench that it serves."""
