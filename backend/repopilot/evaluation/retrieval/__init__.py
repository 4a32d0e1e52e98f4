"""How well retrieval finds the code that real fixes changed."""
