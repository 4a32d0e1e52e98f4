"""Code that runs inside the sandbox. It keeps to Python 3.8, and imports nothing of ours."""
