"""The interquartile mean over seeds, and its bootstrap interval."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]

RESAMPLES = 20_000


def interquartile_mean(by_seed: ArrayLike) -> Values:
    """Along the first axis, without the lowest and the highest quarter, rounded down."""
    ordered = np.sort(np.asarray(by_seed, dtype=np.float64), axis=0)
    return ordered[_middle(len(ordered))].mean(axis=0)


def bootstrap_interval(by_seed: ArrayLike) -> Values | None:
    """The 2.5th and 97.5th percentile of the interquartile mean of resampled seeds. One seed has none."""
    ordered = np.sort(np.asarray(by_seed, dtype=np.float64), axis=0)
    if len(ordered) < 2:
        return None
    weights, repeats = _resamples(len(ordered))
    return np.percentile(weights @ ordered, [2.5, 97.5], axis=0, weights=repeats, method="inverted_cdf")


def _middle(count: int) -> slice:
    return slice(count // 4, count - count // 4)


@cache
def _resamples(seeds: int) -> tuple[Values, NDArray[np.intp]]:
    """The weight of each rank in each different resample's mean, and how often that resample was drawn.

    So a whole curve takes one matrix product, and a small one where the seeds are few.
    """
    drawn = np.sort(np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds)))[:, _middle(seeds)]
    ranks, repeats = np.unique(drawn, axis=0, return_counts=True)
    weights = np.zeros((len(ranks), seeds))
    np.add.at(weights, (np.arange(len(ranks))[:, None], ranks), 1 / ranks.shape[1])
    return weights, repeats
