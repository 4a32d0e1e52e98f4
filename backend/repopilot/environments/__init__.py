"""Test environments: recipes, builds and their reuse."""
