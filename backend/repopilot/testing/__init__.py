"""Test runs before and after a patch, and the verdict on them."""
