"""ASHA: trials wait at each rung, where Tune's scheduler stops those that are behind."""

from collections.abc import Sequence

import numpy as np
from ray.tune.schedulers import ASHAScheduler

from rlrun.experiment.records import Experiment
from rlrun.experiment.trial import Trial
from rlrun.runs.files import Row
from rlrun.runs.trial_writer import finite
from rlrun.seeds import derive_seed
from rlrun.tuning.pacing import Decision, Metrics, Pacer
from rlrun.tuning.tune_internals import Member

STOPPED_BY = "asha"


class Halving(Pacer):
    """To restore its state, let the trials that have ended `join` with their rows."""

    def __init__(self, experiment: Experiment) -> None:
        scheduler = experiment.scheduler
        assert scheduler is not None
        self.time_attr, self.required_keys = scheduler.time_attr, (scheduler.time_attr, experiment.metric)
        self._metric, self._options = experiment.metric, scheduler.options
        self._asha = ASHAScheduler(
            time_attr=scheduler.time_attr, metric=experiment.metric, mode=experiment.mode, **self._options
        )
        self._judged: dict[str, dict[float, bool]] = {}
        """By trial and rung: whether it was stopped there. A trial that restarts gets the same answers."""

    def join(self, trial: Trial, meetings: Sequence[Row]) -> float | None:
        if trial.id not in self._judged:
            self._judged[trial.id] = {}
            state = np.random.get_state()  # Tune draws the trial's bracket from the global generator.
            np.random.seed(derive_seed(trial.seed or 0, "asha", trial.id))
            self._asha.on_trial_add(None, Member(trial.id))
            np.random.set_state(state)
            for row in meetings:
                self._is_behind(trial.id, row["at"], row["score"])
        if meetings and meetings[-1]["stop"]:
            return meetings[-1]["at"]
        return self._rung_after(meetings[-1]["at"] if meetings else 0)

    def arrive(self, trial: str, metrics: Metrics) -> list[Decision]:
        assert self.time_attr is not None
        at, score = metrics[self.time_attr], finite(metrics.get(self._metric))
        if self._is_behind(trial, at, score):
            return [Decision(trial=trial, at=at, score=score, next=None, stop=STOPPED_BY)]
        return [Decision(trial=trial, at=at, score=score, next=self._rung_after(at))]

    def _is_behind(self, trial: str, at: float, score: float | None) -> bool:
        if at >= self._options["max_t"] and self._options["stop_last_trials"]:
            return True
        if score is not None and at not in self._judged[trial]:
            result = {self.time_attr: at, self._metric: score}
            self._judged[trial][at] = (
                self._asha.on_trial_result(None, Member(trial), result) == ASHAScheduler.STOP
            )
        return self._judged[trial].get(at, False)

    def _rung_after(self, at: float) -> float | None:
        rung, last = self._options["grace_period"], self._options["max_t"]
        while rung <= at:
            rung *= self._options["reduction_factor"]
        if rung <= last:
            return rung
        return last if self._options["stop_last_trials"] else None
