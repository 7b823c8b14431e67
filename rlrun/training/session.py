"""One trial's training, as the driver sees it: slices of time, each ending in a report."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

from rlrun.budget.allowance import Limits
from rlrun.budget.cadence import CYCLES
from rlrun.experiment.trial import Trial
from rlrun.notices import failure_text
from rlrun.runs.records import Checkpoint, Counts, Report, State
from rlrun.training.course import Course
from rlrun.training.pace import Pace
from rlrun.training.results import Results, mean
from rlrun.training.trainer import Trainer


def _trainer_class(run: str) -> type[Trainer]:
    cycle = CYCLES.get(run, "own-loop")
    if cycle == "own-loop":
        from rlrun.training.own_loop.trainer import OwnLoopTrainer

        return OwnLoopTrainer
    if cycle == "offline":
        from rlrun.training.offline.trainer import OfflineTrainer

        return OfflineTrainer
    return Trainer


class Session:
    def __init__(
        self,
        trial: Trial,
        *,
        worker_processes: int = 1,
        step_cap: int | None = None,
        resume_from: Checkpoint | None = None,
        gpu: bool = False,
        threads: int = 1,
    ) -> None:
        counts = Counts()
        if resume_from is not None:
            # The episodes that were running are gone with their envs, and are replaced.
            counts = replace(resume_from.counts, episodes_started=resume_from.counts.episodes)
            saved = resume_from.learned.values["trial"]
            trial = replace(trial, config=saved["config"], params=saved["params"])
        self._pace = Pace(Limits(trial, step_cap), counts)
        self._results = Results()
        self.trainer = _trainer_class(trial.run)(trial, self._pace, self._results)
        self._course = Course(self.trainer, self._pace, self._results)
        self._source_files: list[str] = []
        self._work = self._run(resume_from, worker_processes=worker_processes, threads=threads, gpu=gpu)
        self._stopped_by: str | None = None
        self._error: str | None = None

    def _run(self, resume_from: Checkpoint | None, **resources: Any) -> Generator[None, None, str]:
        yield from self.trainer.set_up(**resources)
        if resume_from is not None:
            self._course.load(resume_from)
            del resume_from
        self._source_files = self.trainer.source_files()
        yield
        return (yield from self._course.run())

    def advance(self, seconds: float) -> Report:
        """Works for about so long, and never past the steps that the last report reserved."""
        pace = self._pace
        pace.begin_slice(seconds)
        try:
            if self._stopped_by is None and self._error is None:
                next(self._work)
        except StopIteration as ending:
            self._stopped_by = ending.value
        except Exception as error:
            self._error = failure_text(error)
        pace.end_slice()
        is_over = self._stopped_by is not None or self._error is not None
        source_files, self._source_files = self._source_files, []
        return Report(
            counts=replace(pace.counts),
            reserved_env_steps=pace.counts.all_env_steps + pace.in_flight if is_over else pace.reserved,
            train_seconds=sum(pace.seconds_by_phase.values()),
            seconds_by_phase=dict(pace.seconds_by_phase),
            episode_return_mean=mean(episode["return"] for episode in self._results.window),
            source_files=source_files,
            held=self._course.held,
            stopped_by=self._stopped_by,
            error=self._error,
            **self._results.take(),
        )

    def request_stop(self, reason: str) -> None:
        """The next slices bring in what is being sampled, take a checkpoint, and end."""
        self._pace.stop_reason = reason

    def hold_at(self, key: str, value: float | None) -> None:
        """Waits after the first training step that brings this result key to the value; None, nowhere."""
        self._course.hold = None if value is None else (key, value)
        self._course.held = None

    def learned_state(self) -> State:
        return self.trainer.learned()

    def exploit(self, learned: State | None, config: Mapping[str, Any]) -> None:
        """Takes another trial's learned state, and new settings. Envs, replay, seed and counts stay."""
        self.trainer.reconfigure(config)
        if learned is not None:
            self.trainer.load_learned(learned, keep_clocks=True)
            self.trainer.cycle.pending.clear()
            self.trainer.sampler.unrank_running_episodes()
            self._results.window.clear()

    def close(self) -> None:
        self._work.close()
        self.trainer.close()
