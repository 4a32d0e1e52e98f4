import pytest

from repopilot.evaluation.intervals import mean, paired_difference, proportion


def test_a_proportion_has_wilsons_interval():
    assert (proportion(5, 10).low, proportion(5, 10).high) == pytest.approx((0.2366, 0.7634), abs=1e-4)
    assert (proportion(0, 10).low, proportion(0, 10).high) == pytest.approx((0, 0.2775), abs=1e-4)


def test_a_mean_has_about_the_normal_interval():
    estimate = mean(range(100))
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((49.5, 43.8, 55.2), abs=0.6)


def test_pairing_cancels_the_spread_between_cases():
    difference = paired_difference(range(1, 101), range(100))
    assert (difference.value, difference.low, difference.high) == (1, 1, 1)
