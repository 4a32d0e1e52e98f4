"""Shares, means and medians over cases, with 95% confidence intervals."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from repopilot.domain.frozen import Frozen

_Z = 1.959964
_RESAMPLES = 2000


class Estimate(Frozen):
    value: float
    low: float
    high: float


def proportion(successes: int, trials: int) -> Estimate:
    """Wilson's interval, which stays honest at none or all of a few trials."""
    if trials == 0:
        return Estimate(value=0, low=0, high=1)
    share, spread = successes / trials, _Z**2 / trials
    centre = (share + spread / 2) / (1 + spread)
    half = _Z * math.sqrt((share * (1 - share) + spread / 4) / trials) / (1 + spread)
    return Estimate(value=share, low=max(0, min(share, centre - half)), high=min(1, max(share, centre + half)))


def mean(values: Sequence[float]) -> Estimate:
    """A percentile bootstrap, seeded so that a report can be reproduced."""
    if not values:
        return Estimate(value=0, low=0, high=0)
    distinct, counts = np.unique(values, return_counts=True)
    resampled = np.random.default_rng(0).multinomial(len(values), counts / len(values), _RESAMPLES)
    low, high = np.percentile((resampled * distinct).sum(axis=1) / len(values), [2.5, 97.5])
    return Estimate(value=float(np.mean(values)), low=float(low), high=float(high))


def paired_difference(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """Two systems on the same cases, compared case by case: far tighter than two separate intervals."""
    return mean([one - other for one, other in zip(ours, theirs, strict=True)])


def median(values: Sequence[float]) -> Estimate:
    """Of at least one value."""
    low, high = np.percentile(np.median(np.asarray(values)[_draws(len(values))], axis=1), [2.5, 97.5])
    return Estimate(value=float(np.median(values)), low=float(low), high=float(high))


def ratio(parts: Sequence[float], wholes: Sequence[float]) -> Estimate:
    """The sum of the parts over the sum of the wholes, each of which is above zero. Cases are resampled in pairs."""
    draws = _draws(len(parts))
    low, high = np.percentile(np.asarray(parts)[draws].sum(axis=1) / np.asarray(wholes)[draws].sum(axis=1), [2.5, 97.5])
    return Estimate(value=sum(parts) / sum(wholes), low=float(low), high=float(high))


def _draws(cases: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(cases, size=(_RESAMPLES, cases))
