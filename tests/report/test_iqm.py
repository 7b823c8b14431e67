import numpy as np
import pytest
from scipy import stats

from rlrun.report.iqm import bootstrap_interval, interquartile_mean


@pytest.mark.parametrize("seeds", [1, 2, 3, 4, 7, 10])
def test_the_interquartile_mean_is_scipys_trimmed_mean(seeds):
    curves = np.random.default_rng(seeds).normal(size=(seeds, 5))
    assert interquartile_mean(curves) == pytest.approx(stats.trim_mean(curves, 0.25))


def test_the_interval_agrees_with_scipys_percentile_bootstrap():
    scores = np.random.default_rng(1).exponential(size=12)
    theirs = stats.bootstrap(
        [scores], lambda sample, axis: stats.trim_mean(sample, 0.25, axis), method="percentile", rng=0
    ).confidence_interval
    assert bootstrap_interval(scores) == pytest.approx(tuple(theirs), abs=0.05 * (theirs.high - theirs.low))


def test_one_seed_has_no_interval():
    assert bootstrap_interval([3.0]) is None
