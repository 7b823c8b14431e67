"""Population based training in place: members wait, and the worst take a better one's learned state."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from rlrun.experiment.ranges import Range
from rlrun.experiment.records import Experiment
from rlrun.experiment.trial import Trial
from rlrun.runs.files import Row
from rlrun.runs.trial_writer import finite
from rlrun.seeds import derive_seed
from rlrun.tuning.pacing import Decision, Metrics, Pacer
from rlrun.tuning.tune_internals import Pbt


class Population(Pacer):
    def __init__(self, experiment: Experiment, members: Sequence[Trial]) -> None:
        """`members` are those that are still to run."""
        scheduler = experiment.scheduler
        assert scheduler is not None
        self.time_attr, self.required_keys = scheduler.time_attr, (scheduler.time_attr, experiment.metric)
        self._metric, self._ranges, self._options = experiment.metric, scheduler.mutations, scheduler.options
        self._pbt = Pbt(
            metric=experiment.metric,
            mode=experiment.mode,
            hyperparam_mutations={key: _for_tune(values) for key, values in self._ranges.items()},
            custom_explore_fn=self._clamped,
            **self._options,
        )
        self._members = {trial.id: trial for trial in members}
        self._holds: dict[str, float] = {}
        self._waiting: dict[str, float] = {}
        self._scores: dict[str, float | None] = {}

    def join(self, trial: Trial, meetings: Sequence[Row]) -> float:
        interval = self._options["perturbation_interval"]
        first = max(1, math.ceil(self._options["burn_in_period"] / interval)) * interval
        self._members[trial.id] = trial
        self._holds[trial.id] = meetings[-1]["next"] if meetings else first
        self._scores[trial.id] = meetings[-1]["score"] if meetings and not meetings[-1]["donor"] else None
        self._waiting.pop(trial.id, None)
        return self._holds[trial.id]

    def changed(self, trial: Trial) -> None:
        self._members[trial.id] = trial

    def arrive(self, trial: str, metrics: Metrics) -> list[Decision]:
        assert self.time_attr is not None
        self._waiting[trial], self._scores[trial] = metrics[self.time_attr], finite(metrics.get(self._metric))
        return (
            self._meet_if_all_wait() if self._options["synch"] else self._meet([trial], list(self._members))
        )

    def leave(self, trial: str) -> list[Decision]:
        del self._members[trial]
        self._waiting.pop(trial, None)
        return self._meet_if_all_wait()

    def _meet_if_all_wait(self) -> list[Decision]:
        if not self._members or len(self._waiting) < len(self._members):
            return []
        # After a crash some may be behind. They catch up while the others keep waiting.
        earliest = min(self._holds[name] for name in self._members)
        present = [name for name in self._members if self._holds[name] == earliest]
        return self._meet(present, present)

    def _meet(self, present: Sequence[str], compared: Sequence[str]) -> list[Decision]:
        scores = [(name, score) for name in compared if (score := self._scores.get(name)) is not None]
        lower, upper = self._pbt.quantiles(scores)
        interval = self._options["perturbation_interval"]
        later = (max(self._waiting[name] for name in present) // interval + 1) * interval
        decisions = []
        for name in present:
            donor, params, score = None, None, self._scores[name]
            if name in lower:
                with _seeded(derive_seed(self._members[name].seed or 0, "pbt", str(self._holds[name]))):
                    donor = random.choice(upper)
                    params = self._pbt.mutated(self._values(self._members[donor]))
                self._scores[name] = None
            at = self._waiting.pop(name)
            decisions.append(Decision(trial=name, at=at, score=score, next=later, params=params, donor=donor))
            self._holds[name] = later
        return decisions

    def _values(self, trial: Trial) -> dict[str, Any]:
        values = {key: value_of(trial, key) for key in self._ranges}
        # Tune rounds whatever it finds to be an integer.
        reals = (
            key for key, allowed in self._ranges.items() if allowed.kind != "choice" and not allowed.is_whole
        )
        return values | {key: float(values[key]) for key in reals}

    def _clamped(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self._ranges[key].clamp(value) for key, value in values.items()}


def value_of(trial: Trial, key: str) -> Any:
    if key in trial.params:
        return trial.params[key]
    return reduce(
        lambda tree, name: tree[name], [key] if key in trial.config else key.split("."), trial.config
    )


def _for_tune(values: Range) -> Any:
    return list(values.values) if values.kind == "choice" else partial(values.sample, random)  # type: ignore[arg-type]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Tune's PBT draws from the global generator, which its loop uses as well."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
