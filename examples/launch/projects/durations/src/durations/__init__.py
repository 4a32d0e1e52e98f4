from ._version import __version__

__all__ = ["__version__", "seconds"]

UNITS = {"s": 1, "m": 60, "h": 3600}


def seconds(text):
    """`seconds("1h 30m")` is 5400."""
    return sum(int(part[:-1]) * UNITS[part[-1]] for part in text.split())
