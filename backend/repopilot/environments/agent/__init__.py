"""The setup agent: a model with a shell in a disposable container, for what the recipe cannot build."""
