"""A frozen view of a run folder, finished or still going."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rlrun.notices import UserError
from rlrun.runs import layout
from rlrun.runs.files import Row, read_json, read_rows, read_versioned
from rlrun.runs.ledger import Ledger, Status, read_ledger
from rlrun.runs.lock import has_writer

_FINAL = ("asha", "done")
"""Endings that no new limit changes."""


@dataclass(frozen=True, kw_only=True)
class Exploit:
    trial: str
    donor: str
    at: float
    """The trial's value of the scheduler's `time_attr`."""
    params: Mapping[str, Any]
    """The mutated settings from then on."""
    env_steps: int
    donor_env_steps: int

    @classmethod
    def from_row(cls, row: Row) -> "Exploit":
        return cls(**{field.name: row[field.name] for field in fields(cls)})


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    id: str
    index: int
    """Its place in the plan."""
    experiment: str
    run: str
    env: str | None
    params: Mapping[str, Any]
    """As planned; `ledger.params` has the mutations."""
    seed: int | None
    stop: Mapping[str, float]
    planned: Mapping[str, int | None]
    """`env_steps`, `episodes` and `gradient_updates`."""
    step_cap: int | None
    ledger: Ledger
    path: Path

    def settings(self) -> dict[str, Any]:
        """`Trial.as_data()` at the start; empty if the trial has not started."""
        path = self.path / layout.SETTINGS
        return read_json(path) if path.exists() else {}

    def metrics(self, *, at_most: int | None = None) -> Iterator[Row]:
        return read_rows(self.path / layout.METRICS, at_most=at_most)

    def episodes(self) -> Iterator[Row]:
        return read_rows(self.path / layout.EPISODES)

    def evaluations(self) -> Iterator[Row]:
        return read_rows(self.path / layout.EVALUATIONS)

    def exploits(self) -> list[Exploit]:
        return [Exploit.from_row(row) for row in read_rows(self.path / layout.MEETINGS) if row["donor"]]

    def checkpoint(self) -> Path | None:
        """The newest."""
        return next(reversed(layout.checkpoint_folders(self.path)), None)


@dataclass(frozen=True, kw_only=True)
class ExperimentRecord:
    name: str
    metric: str
    mode: str
    scheduler: str | None
    """`pbt` or `asha`."""
    time_attr: str | None
    populations: Sequence[Sequence[str]]
    max_total_timesteps: int | None


@dataclass(frozen=True, kw_only=True)
class Run:
    path: Path
    name: str
    created: str
    versions: Mapping[str, str]
    git: Mapping[str, Any] | None
    """`commit` and `dirty`, of the repository that held the experiment file."""
    resolved: Mapping[str, Any]
    experiments: Mapping[str, ExperimentRecord]
    trials: tuple[TrialRecord, ...]
    only_trial: str | None
    """Set in a folder that `train --trial` wrote."""
    search_path: tuple[str, ...]
    """The experiment file's folders where they still exist, then the run's copy of the user's code."""

    @property
    def status(self) -> Status:
        found = {trial.ledger.status for trial in self.trials}
        if found & {"running", "pending"}:
            return "running"
        return "interrupted" if "interrupted" in found else "failed" if "failed" in found else "finished"

    @property
    def total_env_steps(self) -> int | None:
        """The steps sampled for training, over all trials."""
        if any("env_steps" in trial.ledger.unknown for trial in self.trials):
            return None
        return sum(trial.ledger.counts.env_steps for trial in self.trials)

    @cached_property
    def exploits(self) -> tuple[Exploit, ...]:
        found = (exploit for members in self.populations() for one in members for exploit in one.exploits())
        return tuple(sorted(found, key=lambda exploit: exploit.at))

    def populations(self) -> list[list[TrialRecord]]:
        """The members of each PBT population."""
        by_id = {trial.id: trial for trial in self.trials}
        return [
            [by_id[member] for member in members]
            for experiment in self.experiments.values()
            if experiment.scheduler == "pbt"
            for members in experiment.populations
        ]

    def best(self, trials: Iterable[TrialRecord]) -> TrialRecord | None:
        return max((trial for trial in trials if trial.ledger.score is not None), key=self.rank, default=None)

    def rank(self, trial: TrialRecord) -> tuple[bool, bool, float]:
        """Higher is better: by `metric`, but after all others if the trial failed."""
        ledger, sign = trial.ledger, 1 if self.experiments[trial.experiment].mode == "max" else -1
        return ledger.score is not None, ledger.status != "failed", sign * (ledger.score or 0.0)

    def lineage(self, member: TrialRecord) -> list[Exploit]:
        """The exploits through which a member's weights came down to it, oldest first."""
        chain: list[Exploit] = []
        owner, before = member.id, float("inf")
        for exploit in sorted(self.exploits, key=lambda exploit: -exploit.env_steps):
            if exploit.trial == owner and exploit.env_steps <= before:
                chain.append(exploit)
                owner, before = exploit.donor, exploit.donor_env_steps
        return chain[::-1]


def is_run(path: Path) -> bool:
    return (path / layout.RUN).is_file()


def read_run(path: Path, *, ended: bool = False) -> Run:
    """Reads a run folder, or a folder that holds the `train --trial` folders of one experiment.

    `ended` is for the writer itself, which still holds the lock when its trials are over.
    """
    if is_run(path):
        try:
            return _read_one(path, going=not ended and has_writer(path))
        except (KeyError, TypeError) as error:
            raise UserError(f"{path / layout.RUN} is damaged: {error!r}") from None
    if not path.exists():
        raise UserError(f"There is no folder {path}.")
    inside = sorted(file.parent for file in path.glob(f"*/{layout.RUN}"))
    if not inside:
        raise UserError(f"{path} is no run folder: it has no {layout.RUN}.")
    runs = read_runs(inside)
    if len(runs) > 1:
        raise UserError(f"{path} holds {len(runs)} separate runs. Name one of them, such as {inside[-1]}.")
    return replace(runs[0], path=path) if len(inside) > 1 else runs[0]


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """One run for each folder, but the `train --trial` folders of one experiment are merged."""
    runs: list[Run] = []
    for run in map(read_run, paths):
        index = next((index for index, other in enumerate(runs) if _completes(run, other)), None)
        if index is None:
            runs.append(run)
        else:
            trials = sorted((*runs[index].trials, *run.trials), key=lambda trial: trial.index)
            runs[index] = replace(runs[index], trials=tuple(trials))
    return runs


def without_drawn_seeds(resolved: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {key: value for key, value in settings.items() if key != "drawn_seed"}
        for name, settings in resolved.items()
    }


def _completes(run: Run, other: Run) -> bool:
    return (
        run.only_trial is not None
        and other.only_trial is not None
        and all(trial.id != run.only_trial for trial in other.trials)
        and without_drawn_seeds(run.resolved) == without_drawn_seeds(other.resolved)
    )


def _read_one(path: Path, *, going: bool) -> Run:
    data = read_versioned(path / layout.RUN)
    folders = [
        *((path.resolve() / folder).resolve() for folder in data["source_folders"]),
        path / layout.CODE,
    ]
    return Run(
        path=path,
        name=data["name"],
        created=data["created"],
        versions=data["versions"],
        git=data["git"],
        resolved=data["resolved"],
        experiments={entry["name"]: ExperimentRecord(**entry) for entry in data["experiments"]},
        trials=tuple(_read_trial(path, entry, going=going) for entry in data["trials"]),
        only_trial=data["only_trial"],
        search_path=tuple(str(folder.resolve()) for folder in folders if folder.is_dir()),
    )


def _read_trial(run_folder: Path, entry: Mapping[str, Any], *, going: bool) -> TrialRecord:
    path = run_folder / layout.TRIALS / entry["id"]
    ledger = read_ledger(path) or Ledger(params=entry["params"])
    limits_changed = (ledger.stop, ledger.step_cap) != (entry["stop"], entry["step_cap"])
    if ledger.status == "finished" and limits_changed and ledger.stopped_by not in _FINAL:
        ledger = replace(ledger, status="pending", stopped_by=None)
    if not going and ledger.status in ("pending", "running"):
        ledger = replace(ledger.settled(ledger.counts), status="interrupted")
    return TrialRecord(**entry, ledger=ledger, path=path)
