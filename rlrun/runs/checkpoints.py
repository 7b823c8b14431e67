"""Finds the checkpoints that a path stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlrun.experiment.trial import Trial
from rlrun.notices import Notice, UserError
from rlrun.runs import layout
from rlrun.runs.checkpoint_store import read_state, read_values
from rlrun.runs.files import PARTIAL, read_versioned
from rlrun.runs.ledger import counts_from
from rlrun.runs.reading import Run, TrialRecord, is_run, read_run
from rlrun.runs.records import Counts, State


@dataclass(frozen=True, kw_only=True)
class StoredCheckpoint:
    path: Path
    trial: Trial
    """As it stood when the checkpoint was taken."""
    counts: Counts
    evaluation_return_mean: float | None
    meetings: int
    group: Mapping[str, Any]
    """The params that it shares with its repeats over seeds. PBT winners share none."""

    def read_learned(self) -> State:
        return read_state(self.path, "learned")

    def read_own(self) -> State:
        """Only a trial's newest checkpoint has this part."""
        return read_state(self.path, "own")


def is_rlrun_folder(path: Path) -> bool:
    """Whether `find_checkpoints` is the one to read this, and not RLlib."""
    marks = (layout.CHECKPOINT, layout.LEDGER, layout.RUN, f"*/{layout.RUN}")
    return any(any(path.glob(mark)) for mark in marks)


def find_checkpoints(
    path: Path, *, trial: str | None = None, best: bool = False, notices: list[Notice] | None = None
) -> list[StoredCheckpoint]:
    """A checkpoint is itself, a trial its newest (or `best`) one, and a run every trial's.

    Of a PBT population only the winner counts. `trial` is an id, an index or "best".
    `notices` is told of trials that are left out or unfinished.
    """
    if path.name.endswith(PARTIAL):
        raise UserError(f"{path} was only partly written. Name its trial's folder for the last whole one.")
    is_checkpoint = (path / layout.CHECKPOINT).is_file()
    if is_checkpoint or (path / layout.LEDGER).is_file():
        trial_folder = path.resolve().parent if is_checkpoint else path.resolve()
        folder = path if is_checkpoint else _pick(path, best=best)
        if folder is None:
            raise _none_in(path, best=best)
        stored = open_checkpoint(folder, _search_path(trial_folder))
        if trial not in (None, "best", stored.trial.id):
            raise UserError(f"{path} belongs to trial {stored.trial.id}. --trial needs the run's folder.")
        return [stored]
    if path.exists() and not is_rlrun_folder(path):
        raise UserError(f"{path} is no checkpoint, trial folder or run folder of rlrun.")
    run = read_run(path)
    found = []
    for record in _chosen(run, trial):
        folder = _pick(record.path, best=best)
        if notices is not None and (folder is None or record.ledger.status != "finished"):
            state = "has no such checkpoint, so it is left out" if folder is None else "has not finished"
            notices.append(Notice(level="warning", code="unfinished", message=f"Trial {record.id} {state}."))
        if folder is not None:
            stored = open_checkpoint(folder, run.search_path)
            is_winner = trial is None and run.experiments[record.experiment].scheduler == "pbt"
            found.append(replace(stored, group={}) if is_winner else stored)
    if not found:
        raise _none_in(path, best=best)
    return found


def open_checkpoint(folder: Path, search_path: Sequence[str] = ()) -> StoredCheckpoint:
    header = read_versioned(folder / layout.CHECKPOINT)
    try:
        trial = Trial(**read_values(folder, "learned")["trial"], search_path=tuple(search_path))
        return StoredCheckpoint(
            path=folder,
            trial=trial,
            counts=counts_from(header["counts"]),
            evaluation_return_mean=header["evaluation_return_mean"],
            meetings=header["meetings"],
            group=trial.params,
        )
    except (KeyError, TypeError) as error:
        raise UserError(f"The checkpoint {folder} is damaged: {error!r}") from None


def best_checkpoint(folders: Sequence[Path]) -> Path | None:
    """Only an evaluation that beats all before it is noted in a checkpoint, so the newest such is best."""
    for folder in reversed(folders):
        if read_versioned(folder / layout.CHECKPOINT).get("evaluation_return_mean") is not None:
            return folder
    return None


def find_trial(ids: Mapping[int, str], wanted: str) -> str:
    """The id of the trial that `--trial` names, by id or by its index in the plan."""
    if wanted in ids.values():
        return wanted
    if wanted.isdecimal() and len(wanted) < 10 and int(wanted) in ids:
        return ids[int(wanted)]
    listed = ", ".join(f"{index} ({name})" for index, name in list(ids.items())[:5])
    more = f" and so on up to {max(ids)}" if len(ids) > 5 else ""
    raise UserError(f"There is no trial {wanted}. Give an index or an id: {listed}{more}.")


def _chosen(run: Run, wanted: str | None) -> list[TrialRecord]:
    if wanted == "best":
        if len({(experiment.metric, experiment.mode) for experiment in run.experiments.values()}) > 1:
            raise UserError("This run's experiments have different metrics. Name a trial by its id.")
        return [_winner(run, run.trials)]
    if wanted is not None:
        name = find_trial({record.index: record.id for record in run.trials}, wanted)
        return [record for record in run.trials if record.id == name]
    others = [record for record in run.trials if run.experiments[record.experiment].scheduler != "pbt"]
    winners = [_winner(run, members) for members in run.populations()]
    return sorted(others + winners, key=lambda record: record.index)


def _winner(run: Run, trials: Sequence[TrialRecord]) -> TrialRecord:
    winner = trials[0] if len(trials) == 1 else run.best(trials)
    if winner is None:
        metric = run.experiments[trials[0].experiment].metric
        raise UserError(f"No trial in {run.path} has a value of {metric} yet. Name one with --trial ID.")
    return winner


def _pick(trial_folder: Path, *, best: bool) -> Path | None:
    folders = layout.checkpoint_folders(trial_folder)
    return best_checkpoint(folders) if best else next(reversed(folders), None)


def _search_path(trial_folder: Path) -> tuple[str, ...]:
    run_folder = trial_folder.parent.parent
    return read_run(run_folder).search_path if is_run(run_folder) else ()


def _none_in(path: Path, *, best: bool) -> UserError:
    if best:
        return UserError(
            f"{path} has no best checkpoint: that takes evaluation during training (evaluation_interval).\n"
            "Leave out --best to use the last one."
        )
    return UserError(f"{path} has no checkpoint yet.")
