"""Where trials wait for a scheduler, and what it tells them there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlrun.experiment.trial import Trial
from rlrun.runs.files import Row

Metrics = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """For one trial that waits. It becomes a row of that trial's scheduler log."""

    trial: str
    at: float
    score: float | None = None
    next: float | None
    """Where it waits again."""
    params: Mapping[str, Any] | None = None
    donor: str | None = None
    stop: str | None = None


class Pacer:
    """The scheduler of a group of trials. This one lets them run."""

    time_attr: str | None = None
    required_keys: tuple[str, ...] = ()

    def join(self, trial: Trial, meetings: Sequence[Row]) -> float | None:
        """A trial starts, or starts again from the checkpoint that saw these rows. Returns its first hold."""
        return None

    def arrive(self, trial: str, metrics: Metrics) -> list[Decision]:
        """The decisions that are now due, for this trial and for any that waited for it."""
        raise NotImplementedError

    def leave(self, trial: str) -> list[Decision]:
        return []

    def changed(self, trial: Trial) -> None:
        """A decision's params are now in force."""


class Replay(Pacer):
    """Follows a file's `schedule`."""

    time_attr = "timesteps_total"

    def __init__(self, schedule: Sequence[Mapping[str, Any]]) -> None:
        self._schedule = schedule
        self._next: dict[str, float] = {}

    def join(self, trial: Trial, meetings: Sequence[Row]) -> float | None:
        hold = meetings[-1]["next"] if meetings else self._schedule[0]["at"]
        self._next[trial.id] = hold
        return hold

    def arrive(self, trial: str, metrics: Metrics) -> list[Decision]:
        at = metrics["timesteps_total"]
        due = [entry["config"] for entry in self._schedule if self._next[trial] <= entry["at"] <= at]
        later = next((entry["at"] for entry in self._schedule if entry["at"] > at), None)
        self._next[trial] = later or at
        params = {key: value for config in due for key, value in config.items()}
        return [Decision(trial=trial, at=at, next=later, params=params)]
