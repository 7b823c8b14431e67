"""Writes one trial's folder, in an order that a crash at any moment leaves fit to resume."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlrun.budget.cadence import CYCLES
from rlrun.budget.plan import TrialPlan
from rlrun.runs import checkpoint_store as store
from rlrun.runs import layout
from rlrun.runs.checkpoints import StoredCheckpoint, best_checkpoint, open_checkpoint
from rlrun.runs.files import PARTIAL, Row, append_rows, read_rows, rewind_rows, write_json
from rlrun.runs.ledger import Ledger, Status, read_ledger, write_ledger
from rlrun.runs.records import Checkpoint, Counts, Report
from rlrun.runs.tensorboard import EventFile

STEP_COUNTS = ("env_steps", "agent_steps", "evaluation_env_steps", "discarded_env_steps", "lost_env_steps")
OTHER_COUNTS = ("episodes_started", "episodes", "gradient_updates", "trained_samples")

_KEPT_UNASKED = 2
"""With the one before the newest, so that a reader of a running trial does not lose what it has opened."""


class TrialWriter:
    """One start of a trial, from its last whole checkpoint.

    The trial's process counts as if nothing had been lost before it started, under a cap that is lower by
    those losses. They are added back here.
    """

    def __init__(self, run_folder: Path, planned: TrialPlan, *, metric: str, restarted: bool = False) -> None:
        self.folder = run_folder / layout.TRIALS / planned.trial.id
        self._metric = metric
        self.folder.mkdir(parents=True, exist_ok=True)
        self._start = self._last_whole_checkpoint()
        kept = self._start.counts if self._start else Counts()
        last_metrics = self._rewind_logs(kept)
        self.meetings = list(read_rows(self.folder / layout.MEETINGS))
        """What the scheduler had decided by that checkpoint."""
        mutations = {key: value for row in self.meetings for key, value in (row["params"] or {}).items()}
        self.trial = planned.trial.with_config(mutations)
        unknown = () if self.trial.run in CYCLES or self.trial.env_steps_key else STEP_COUNTS + OTHER_COUNTS
        before = read_ledger(self.folder) or Ledger(unknown=unknown)
        self.ledger = replace(
            before.settled(kept),
            status="running",
            stopped_by=None,
            error=None,
            restarts=before.restarts + restarted,
            episode_return_mean=(last_metrics or {}).get("episode_reward_mean"),
            score=(last_metrics or {}).get(metric),
            params=self.trial.params,
            stop=self.trial.stop,
            step_cap=planned.step_cap,
        )
        self._lost_before = self.ledger.counts.lost_env_steps
        self.step_cap = None if planned.step_cap is None else max(0, planned.step_cap - self._lost_before)
        self._meeting_count = len(self.meetings)
        self._events = EventFile(self.folder, last_metrics)
        self._checkpoints = layout.checkpoint_folders(self.folder)
        self._best = best_checkpoint(self._checkpoints)
        write_json(self.folder / layout.SETTINGS, planned.trial.as_data(), durable=False)
        write_ledger(self.folder, self.ledger, durable=False)

    def starting_point(self) -> Checkpoint | None:
        if self._start is None:
            return None
        counts = replace(self._start.counts, lost_env_steps=0)
        return Checkpoint(counts=counts, learned=self._start.read_learned(), own=self._start.read_own())

    def note(self, **changes: Any) -> None:
        """Changes fields of the ledger; they reach the disk with the next report."""
        self.ledger = replace(self.ledger, **changes)

    def add_seconds(self, phase: str, seconds: float) -> None:
        phases = self.ledger.seconds_by_phase
        self.note(seconds_by_phase={**phases, phase: phases.get(phase, 0.0) + seconds})

    def add_meeting(self, row: Row) -> None:
        append_rows(self.folder / layout.MEETINGS, [row])
        self._meeting_count += 1
        self.note(params={**self.ledger.params, **(row["params"] or {})})
        if row["donor"]:  # The score was that of the weights which have gone.
            self.note(score=None)

    def record(self, report: Report, *, status: Status = "running") -> None:
        """Logs, then checkpoints, then the ledger: a checkpoint never refers to rows that are missing."""
        rows = [{name: finite(value) for name, value in row.items()} for row in report.iterations]
        append_rows(self.folder / layout.METRICS, rows)
        append_rows(self.folder / layout.EPISODES, report.episodes)
        append_rows(self.folder / layout.EVALUATIONS, report.evaluations)
        self._events.add(rows)
        self._save(report.checkpoints)
        counts, mean = self._with_losses(report.counts), finite(report.episode_return_mean)
        scores = [self.ledger.score, *(row.get(self._metric) for row in rows)]
        scores += [mean] * (self._metric == "episode_reward_mean")
        going = status == "running"
        self.note(
            status=status,
            counts=counts,
            reserved_env_steps=report.reserved_env_steps + self._lost_before,
            stopped_by=report.stopped_by if status == "finished" else None,
            error=report.error,
            train_seconds=report.train_seconds,
            seconds_by_phase={**self.ledger.seconds_by_phase, **report.seconds_by_phase},
            episode_return_mean=mean,
            score=next((score for score in reversed(scores) if score is not None), None),
        )
        if not going:  # A trial that failed may have had steps under way.
            self.ledger = self.ledger.settled(counts)
        write_ledger(self.folder, self.ledger, durable=bool(report.checkpoints) or not going)

    def end_unreported(self, status: Status, *, error: str | None = None) -> None:
        """For a trial whose process is gone, or never came: what it had reserved is lost."""
        self.ledger = replace(self.ledger.settled(self.ledger.counts), status=status, error=error)
        write_ledger(self.folder, self.ledger, durable=True)

    def _with_losses(self, counts: Counts) -> Counts:
        return replace(counts, lost_env_steps=counts.lost_env_steps + self._lost_before)

    def _last_whole_checkpoint(self) -> StoredCheckpoint | None:
        for partial in self.folder.glob(f"checkpoint_*{PARTIAL}"):
            shutil.rmtree(partial)
        folders = layout.checkpoint_folders(self.folder)
        whole = [folder for folder in folders if store.has_own(folder)]
        start = open_checkpoint(whole[-1]) if whole else None
        for later in folders[folders.index(whole[-1]) + 1 if whole else 0 :]:
            store.remove_checkpoint(later)
        for earlier in whole[:-1]:
            store.remove_own(earlier)
        return start

    def _rewind_logs(self, kept: Counts) -> Row | None:
        meetings = self._start.meetings if self._start else 0
        rewind_rows(self.folder / layout.MEETINGS, lambda index, _: index < meetings)
        rewind_rows(self.folder / layout.EPISODES, lambda index, _: index < kept.episodes)
        rewind_rows(self.folder / layout.EVALUATIONS, lambda _, row: row["iteration"] <= kept.iterations)
        return rewind_rows(self.folder / layout.METRICS, lambda index, _: index < kept.iterations)

    def _save(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Only the newest keeps its own state, so replay is on disk once, and twice while it is replaced."""
        if not checkpoints:
            return
        previous = self._checkpoints[-1:]
        for checkpoint in checkpoints:
            folder = layout.next_checkpoint_folder(self.folder, self._checkpoints)
            stored = replace(checkpoint, counts=self._with_losses(checkpoint.counts))
            store.write_checkpoint(
                folder, stored, meetings=self._meeting_count, own=checkpoint is checkpoints[-1]
            )
            self._checkpoints.append(folder)
            if checkpoint.evaluation_return_mean is not None:
                self._best = folder
        for folder in previous:
            store.remove_own(folder)
        keep = self.trial.checkpoints_to_keep or (None if self.trial.checkpoint_frequency else _KEPT_UNASKED)
        for folder in self._checkpoints[:-keep] if keep else ():
            if folder != self._best:
                store.remove_checkpoint(folder)
                self._checkpoints.remove(folder)


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
