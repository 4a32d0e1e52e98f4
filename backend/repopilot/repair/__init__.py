"""Plans, patches and critiques, and the checks that each must pass."""
