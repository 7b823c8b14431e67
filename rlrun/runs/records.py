"""What a trial tells the driver, which alone writes the run folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rlrun.notices import Notice

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(kw_only=True)
class Counts:
    """A trial's totals so far."""

    env_steps: int = 0
    agent_steps: int = 0
    episodes_started: int = 0
    episodes: int = 0
    """Those that were played to their end."""
    iterations: int = 0
    gradient_updates: int = 0
    evaluation_env_steps: int = 0
    discarded_env_steps: int = 0
    lost_env_steps: int = 0
    """Taken, or perhaps taken, by a process that died. A resumed trial starts with the ledger's figure."""
    trained_samples: int = 0
    """Rows of a data set that an offline algorithm has learned from."""

    @property
    def all_env_steps(self) -> int:
        return self.env_steps + self.evaluation_env_steps + self.discarded_env_steps + self.lost_env_steps


@dataclass(frozen=True, kw_only=True)
class State:
    """Plain data: JSON values, and arrays by name."""

    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    counts: Counts
    learned: State
    """Weights, optimizers, coefficients and filters: all that evaluation needs."""
    own: State
    """Random streams, the window of returns and replay: what only this trial could go on from."""
    evaluation_return_mean: float | None = None
    """Set when these weights gave the best evaluation so far."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """The outcome of one slice of a trial's time. The lists hold what is new since the last report."""

    counts: Counts
    reserved_env_steps: int
    """`counts.all_env_steps` will not pass this before the next report."""
    train_seconds: float
    episode_return_mean: float | None
    seconds_by_phase: dict[str, float] = field(default_factory=dict)
    """Totals for `sampling`, `learning` and `evaluation`."""
    iterations: list[dict[str, float | None]] = field(default_factory=list)
    """The metrics of each finished iteration, by flat name."""
    episodes: list[dict[str, Any]] = field(default_factory=list)
    """`return`, `length`, `ended_by`, `env_steps` (the count when it was scored), maybe `agent_returns`."""
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    """Episodes of evaluation: as above, with `iteration` and `case`."""
    checkpoints: list[Checkpoint] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    source_files: list[str] = field(default_factory=list)
    """The user's modules that were imported, relative to the first folder of the search path."""
    held: dict[str, float | None] | None = None
    """Set while the trial waits where a scheduler told it to: its metrics at that point, by flat name."""
    stopped_by: str | None = None
    """Set in the last report of a trial that did not fail: a stop key, or the reason given for a stop."""
    error: str | None = None
    """Set in the last report of a trial that failed: the text to show."""
