import durations
import pytest


def test_days():
    assert durations.seconds("1d") == 86400


@pytest.mark.parametrize(("text", "expected"), [("5s", 5), ("1h 30m", 5400)])
def test_seconds(text, expected):
    assert durations.seconds(text) == expected


def test_version():
    assert durations.__version__.startswith("1.0")


@pytest.mark.skip(reason="not planned")
def test_fractions():
    assert durations.seconds("0.5m") == 30
