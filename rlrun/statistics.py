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


def estimate_difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """Welch's interval for the difference of two unpaired means. A single value is taken as exact."""
    from scipy.special import stdtrit

    sides = [(estimate(values), len(values)) for values in (first, second)]
    mean = sides[0][0].mean - sides[1][0].mean
    variances = [(side.std**2 / count, count - 1) for side, count in sides if side.std is not None]
    total = sum(variance for variance, _ in variances)
    if not total:
        return Estimate(mean=mean, std=None, ci95=(mean, mean) if variances else None)
    freedom = 1 / sum((variance / total) ** 2 / degrees for variance, degrees in variances)
    margin = float(stdtrit(freedom, 0.975)) * math.sqrt(total)
    return Estimate(mean=mean, std=None, ci95=(mean - margin, mean + margin))
