"""Where a repository's code runs: Docker, bubblewrap or a plain copy."""
