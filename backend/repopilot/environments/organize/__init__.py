"""Turning a working set-up into commands and a parser that scripts can rely on, each checked by running it."""
