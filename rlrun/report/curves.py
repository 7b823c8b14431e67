"""Learning curves: one trial's, and the band over a group's seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrun.report.iqm import Values, bootstrap_interval, interquartile_mean
from rlrun.runs.reading import TrialRecord

RETURN = "episode_reward_mean"
POINTS = 150
TIME = "seconds"
_FEW_ITERATIONS = 8
_EPISODE_WINDOW = 100


@dataclass(frozen=True, kw_only=True)
class Curve:
    values: Values
    axes: dict[str, Values]
    """`seconds`, and first the unit of progress: `env steps`, `trained samples` or `iterations`."""

    @property
    def unit(self) -> str:
        return next(iter(self.axes))


@dataclass(frozen=True, kw_only=True)
class Band:
    x: Values
    middle: Values
    interval: Values | None
    """Low and high, in two rows."""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def curve_of(trial: TrialRecord, metric: str) -> Curve | None:
    """None until the metric has had a value."""
    rows = list(trial.metrics(at_most=POINTS))
    has_value = [is_number(row.get(metric)) for row in rows]
    if len(rows) == POINTS and not (has_value[-1] and sum(has_value) > POINTS / 2):
        # It may be in only every nth row, which a sample of the rows can miss.
        rows = list(trial.metrics())
    counts = trial.ledger.counts
    unit, key = "iterations", "training_iteration"
    if counts.trained_samples:
        unit, key = "trained samples", "trained_samples_total"
    elif counts.env_steps and all("timesteps_total" in row for row in rows[:1]):
        unit, key = "env steps", "timesteps_total"
    is_coarse = metric == RETURN and unit == "env steps" and len(rows) < _FEW_ITERATIONS
    if is_coarse and (curve := _from_episodes(trial, rows)):
        return curve
    points = [(row.get(key), row.get("time_total_s") or 0, row.get(metric)) for row in rows]
    points = [point for point in points if all(map(is_number, point))]
    if not points:
        return None
    progress, seconds, values = _thinned(np.array(points, dtype=np.float64)).T
    return Curve(values=values, axes={unit: progress, TIME: seconds})


def band_of(curves: Sequence[Curve], axis: str) -> Band:
    """Over the stretch that all the curves cover: elsewhere it would jump as seeds come and go."""
    start, end = max(curve.axes[axis][0] for curve in curves), min(curve.axes[axis][-1] for curve in curves)
    if len(curves) == 1:
        return Band(x=curves[0].axes[axis], middle=curves[0].values, interval=None)
    x = np.linspace(start, end, POINTS if start < end else int(start == end))
    by_seed = [np.interp(x, curve.axes[axis], curve.values) for curve in curves]
    return Band(x=x, middle=interquartile_mean(by_seed), interval=bootstrap_interval(by_seed))


def _from_episodes(trial: TrialRecord, rows: list[dict[str, Any]]) -> Curve | None:
    """The same running mean as the metric, for a run whose iterations are too long to draw it."""
    episodes = [(row["env_steps"], row["return"]) for row in trial.episodes() if is_number(row["return"])]
    if not episodes:
        return None
    steps, returns = np.array(episodes, dtype=np.float64).T
    window = trial.settings().get("config", {}).get("metrics_num_episodes_for_smoothing", _EPISODE_WINDOW)
    sums, ends = np.concatenate([[0], np.cumsum(returns)]), np.arange(1, len(returns) + 1)
    starts = np.maximum(ends - window, 0)
    points = np.column_stack([steps, (sums[ends] - sums[starts]) / (ends - starts)])
    steps, means = _thinned(points[np.append(steps[1:] > steps[:-1], True)]).T
    clock = [(0, 0), *((row["timesteps_total"], row["time_total_s"]) for row in rows)]
    if trial.ledger.counts.env_steps > clock[-1][0]:
        clock.append((trial.ledger.counts.env_steps, trial.ledger.train_seconds))
    return Curve(values=means, axes={"env steps": steps, TIME: np.interp(steps, *np.array(clock).T)})


def _thinned(points: Values) -> Values:
    return points[np.linspace(0, len(points) - 1, min(len(points), POINTS)).round().astype(int)]
