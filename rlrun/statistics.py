"""Means and their intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Estimate:
    mean: float
    std: float | None
    ci95: tuple[float, float] | None
    """Student's t interval of the mean. One value has no spread and no interval."""


def estimate(values: Sequence[float]) -> Estimate:
    count = len(values)
    mean = math.fsum(values) / count
    if count == 1:
        return Estimate(mean=mean, std=None, ci95=None)
    from scipy.special import stdtrit

    std = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (count - 1))
    margin = float(stdtrit(count - 1, 0.975)) * std / math.sqrt(count)
    return Estimate(mean=mean, std=std, ci95=(mean - margin, mean + margin))
