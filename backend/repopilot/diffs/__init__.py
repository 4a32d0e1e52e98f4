"""Reading, aligning and writing diffs."""
