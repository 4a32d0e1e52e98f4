"""Evidence from running the code: a warm pytest session, suspect lines, and a search for small edits."""
