"""The interquartile mean over seeds, and its bootstrap interval."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]

RESAMPLES = 2000


def interquartile_mean(by_seed: ArrayLike) -> Values:
    """Along the first axis, without the lowest and the highest quarter, rounded down."""
    ordered = np.sort(np.asarray(by_seed, dtype=np.float64), axis=0)
    return ordered[_middle(len(ordered))].mean(axis=0)


def bootstrap_interval(by_seed: ArrayLike) -> Values | None:
    """The 2.5th and 97.5th percentile of the interquartile mean of resampled seeds. One seed has none."""
    ordered = np.sort(np.asarray(by_seed, dtype=np.float64), axis=0)
    if len(ordered) < 2:
        return None
    return np.percentile(_resample_weights(len(ordered)) @ ordered, [2.5, 97.5], axis=0)


def _middle(count: int) -> slice:
    return slice(count // 4, count - count // 4)


@cache
def _resample_weights(count: int) -> Values:
    """The weight of each rank in each resample's mean, so that a whole curve takes one matrix product."""
    ranks = np.sort(np.random.default_rng(0).integers(count, size=(RESAMPLES, count)))[:, _middle(count)]
    weights = np.zeros((RESAMPLES, count))
    np.add.at(weights, (np.arange(RESAMPLES)[:, None], ranks), 1 / ranks.shape[1])
    return weights
