"""The code tools, served over the Model Context Protocol."""
