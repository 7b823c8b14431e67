"""What one trial has spent."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from rlrun.runs import layout
from rlrun.runs.files import read_json, write_json
from rlrun.runs.records import Counts

Status = Literal["pending", "running", "finished", "interrupted", "failed"]


@dataclass(frozen=True, kw_only=True)
class Ledger:
    status: Status = "pending"
    counts: Counts = field(default_factory=Counts)
    unknown: tuple[str, ...] = ()
    """The counts that a user's Trainable does not report."""
    reserved_env_steps: int = 0
    """Recorded before they are spent, so `counts.all_env_steps` has not passed this even after a crash."""
    stopped_by: str | None = None
    error: str | None = None
    restarts: int = 0
    train_seconds: float = 0.0
    seconds_by_phase: Mapping[str, float] = field(default_factory=dict)
    """`start-up`, `sampling`, `learning`, `evaluation` and `exploits`."""
    episode_return_mean: float | None = None
    score: float | None = None
    """The latest value of the experiment's `metric`."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """The varied settings, with mutations applied."""
    stop: Mapping[str, float] = field(default_factory=dict)
    step_cap: int | None = None
    """With `stop`, the limits under which the trial last ran."""

    def count(self, name: str) -> int | None:
        return None if name in self.unknown else getattr(self.counts, name)

    def settled(self, kept: Counts) -> "Ledger":
        """Goes back to these counts. Every other step that was reserved counts as lost."""
        lost = max(0, self.reserved_env_steps - kept.all_env_steps)
        counts = replace(kept, lost_env_steps=kept.lost_env_steps + lost)
        return replace(self, counts=counts, reserved_env_steps=counts.all_env_steps)


def read_ledger(trial_folder: Path) -> Ledger | None:
    path = trial_folder / layout.LEDGER
    if not path.exists():
        return None
    data = _known_fields(Ledger, read_json(path))
    data["counts"] = counts_from(data.get("counts", {}))
    data["unknown"] = tuple(data.get("unknown", ()))
    return Ledger(**data)


def write_ledger(trial_folder: Path, ledger: Ledger, *, durable: bool) -> None:
    write_json(trial_folder / layout.LEDGER, asdict(ledger), durable=durable)


def counts_from(data: Mapping[str, int]) -> Counts:
    return Counts(**_known_fields(Counts, data))


def _known_fields(record: type, data: Mapping[str, Any]) -> dict[str, Any]:
    """A later release may add fields within one format."""
    return {f.name: data[f.name] for f in fields(record) if f.name in data}
