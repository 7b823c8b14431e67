"""What the driver and a trial's process say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlrun.experiment.trial import Trial
from rlrun.runs.records import Checkpoint, Report


@dataclass(frozen=True, kw_only=True)
class Start:
    trial: Trial
    worker_processes: int
    step_cap: int | None
    resume_from: Checkpoint | None
    gpu: bool
    threads: int
    required_keys: tuple[str, ...]
    """Result keys that the scheduler needs."""
    is_member: bool
    """Of a PBT population."""


@dataclass(frozen=True, kw_only=True)
class Order:
    """Carried out before the trial's next slice of time."""

    start: Start | None = None
    changes: Mapping[str, Any] | None = None
    """New values, by dotted name within the config."""
    donor_state: Any = None
    """An object reference to the learned state to take with the changes."""
    hold: tuple[str, float | None] | None = None
    stop: str | None = None


@dataclass(frozen=True, kw_only=True)
class Slice:
    report: Report
    changed: bool = False
    """Whether the order's changes were made. They are not if the donor was gone."""
    change_seconds: float = 0.0
    """What making them took, the wait for the donor's state included."""
    unknown: tuple[str, ...] = ()
    logdir: Mapping[str, Any] = field(default_factory=dict)
    """With the last report: the files that a user's Trainable wrote to its `logdir`."""
