"""The kinds of small edit. Each rule reads one node and the code around it, and never a test or an issue."""
