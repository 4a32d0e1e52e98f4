"""Frozen values, canonical hashing and errors. No I/O."""
