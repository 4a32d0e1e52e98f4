"""What a repository's own files say about building it. They are read here, and never run."""
