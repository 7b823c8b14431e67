"""The report on some runs: groups of seeds, ranked, each with its curves."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rlrun.budget.spelling import params_as_text
from rlrun.notices import UserError
from rlrun.report.curves import Curve, curve_of, is_number
from rlrun.report.groups import Repeat, Repeats, grouped, run_names
from rlrun.report.iqm import bootstrap_interval, interquartile_mean
from rlrun.runs.reading import Run, TrialRecord

_INTERVAL_NOTE = (
    "IQM is the interquartile mean over seeds of each trial's latest value; failed trials are left out. "
    "The interval is a 95% percentile bootstrap over seeds; with only a few seeds it is too narrow."
)
_POPULATION_NOTE = (
    " A PBT winner cost its whole population's steps, and its episode_reward_mean covers only the time "
    "since its last exploit: use rlrun compare to weigh it against others."
)


@dataclass(frozen=True, kw_only=True)
class Group:
    """Trials that differ in nothing but the seed. A PBT population counts once, by its winner."""

    name: str
    source: Repeats
    metric: str
    mode: str
    scores: Sequence[float]
    """The latest value of the metric for each seed that has one and did not fail."""
    iqm: float | None
    ci95: tuple[float, float] | None

    @property
    def repeats(self) -> Sequence[Repeat]:
        return self.source.repeats

    @property
    def params(self) -> Mapping[str, Any]:
        return self.source.params

    @property
    def env(self) -> str | None:
        return self.repeats[0].trial.env

    @property
    def trials(self) -> list[TrialRecord]:
        return [member for repeat in self.repeats for member in repeat.members]

    @property
    def status(self) -> str:
        found = Counter(trial.ledger.status for trial in self.trials)
        return ", ".join(f"{count} {status}" if len(found) > 1 else status for status, count in found.items())

    @cached_property
    def curves(self) -> list[tuple[TrialRecord, Curve]]:
        """Of the seeds that have one and did not fail."""
        return self.curves_of(one.trial for one in self.repeats if one.trial.ledger.status != "failed")

    def curves_of(self, trials: Iterable[TrialRecord]) -> list[tuple[TrialRecord, Curve]]:
        found = [(trial, curve) for trial in trials if (curve := curve_of(trial, self.metric))]
        return [(trial, curve) for trial, curve in found if curve.unit == found[0][1].unit]


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """Groups that can be compared, because they share env and metric, best first."""

    env: str | None
    metric: str
    mode: str
    groups: Sequence[Group]

    @property
    def title(self) -> str:
        direction = " (lower is better)" if self.mode == "min" else ""
        return f"{self.metric}{direction}" + (f" on {self.env}" if self.env else "")


@dataclass(frozen=True, kw_only=True)
class Report:
    runs: Mapping[str, Run]
    """By a name that is short and unique."""
    rankings: Sequence[Ranking]

    @property
    def groups(self) -> list[Group]:
        return [group for ranking in self.rankings for group in ranking.groups]

    @property
    def note(self) -> str:
        """How to read the rankings."""
        return _INTERVAL_NOTE + _POPULATION_NOTE * any(group.source.is_population for group in self.groups)

    def trials(self) -> Iterator[tuple[str, TrialRecord]]:
        """Each with its run's name."""
        return ((name, trial) for name, run in self.runs.items() for trial in run.trials)

    def label(self, run_name: str, trial: TrialRecord) -> str:
        return f"{run_name}/{trial.id}" if len(self.runs) > 1 else trial.id

    def differences(self) -> dict[str, list[Any]]:
        """The settings in which groups differ, each with its value in every one of `groups`."""
        settings = [group.source.settings() for group in self.groups]
        started = [one for one in settings if "stop_mode" in one] or settings
        keys = dict.fromkeys(key for one in started for key in one)
        differing = [key for key in keys if len({json.dumps(one.get(key)) for one in started}) > 1]
        return {key: [one.get(key) for one in settings] for key in differing}


def make_report(runs: Sequence[Run], *, metric: str | None = None, mode: str | None = None) -> Report:
    """`metric` and `mode` stand in for each experiment's own."""
    rankings: dict[tuple[str | None, str, str], list[Group]] = {}
    sources = grouped(runs)
    for source in sources:
        group = _group(source, _name(source, runs), metric, mode)
        rankings.setdefault((group.env, group.metric, group.mode), []).append(group)
    if metric and not any(group.scores for groups in rankings.values() for group in groups):
        keys = {
            key for run in runs for trial in run.trials for row in trial.metrics(at_most=2) for key in row
        }
        raise UserError(f"No trial has a value of {metric}. The result keys are: {', '.join(sorted(keys))}.")
    return Report(
        runs=dict(zip(run_names(runs), runs, strict=True)),
        rankings=[
            Ranking(env=env, metric=key, mode=direction, groups=sorted(groups, key=_rank))
            for (env, key, direction), groups in rankings.items()
        ],
    )


def score_as_text(score: float | None) -> str:
    if score is None:
        return "-"
    return f"{score:,.1f}" if 10 <= abs(score) < 1e9 else f"{score:.3g}"


def interval_as_text(interval: tuple[float, float] | None) -> str:
    return "-" if interval is None else " to ".join(map(score_as_text, interval))


def _rank(group: Group) -> tuple[bool, float]:
    return group.iqm is None, (group.iqm or 0) * (-1 if group.mode == "max" else 1)


def _name(source: Repeats, runs: Sequence[Run]) -> str:
    first = source.repeats[0]
    names = list(dict.fromkeys(repeat.run_name for repeat in source.repeats))
    parts = []
    if len(runs) > 1:
        parts.append(names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else ""))
    if len(first.run.experiments) > 1 or not (parts or source.params):
        parts.append(first.trial.experiment)
    if source.params:
        parts.append(params_as_text(source.params))
    return ": ".join(parts) + (" (PBT winner)" if source.is_population else "")


def _group(source: Repeats, name: str, metric: str | None, mode: str | None) -> Group:
    first = source.repeats[0]
    experiment = first.run.experiments[first.trial.experiment]
    trials = [repeat.trial for repeat in source.repeats if repeat.trial.ledger.status != "failed"]
    if metric in (None, experiment.metric):
        metric, mode = experiment.metric, mode or experiment.mode
        latest = [trial.ledger.score for trial in trials]
    else:
        latest = [curve.values[-1] for trial in trials if (curve := curve_of(trial, str(metric)))]
    scores = [float(score) for score in latest if score is not None and is_number(score)]
    interval = bootstrap_interval(scores)
    return Group(
        name=name,
        source=source,
        metric=str(metric),
        mode=mode or "max",
        scores=scores,
        iqm=float(interquartile_mean(scores)) if scores else None,
        ci95=None if interval is None else (float(interval[0]), float(interval[1])),
    )
