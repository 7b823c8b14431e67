"""Sorts the trials of several runs into groups that differ in nothing but the seed."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlrun.runs.reading import Run, TrialRecord

_SEED_KEYS = ("seed", "seeds", "drawn_seed")
_NO_SETTINGS = ("id", "experiment", "params", "seed", "repeat")


@dataclass(frozen=True, kw_only=True)
class Repeat:
    """One independent try of a group's settings: a trial, or a PBT population with its winner."""

    run: Run
    run_name: str
    trial: TrialRecord
    members: Sequence[TrialRecord]


@dataclass(kw_only=True)
class Repeats:
    params: Mapping[str, Any]
    is_population: bool
    repeats: list[Repeat] = field(default_factory=list)

    def settings(self) -> dict[str, Any]:
        """By dotted name. What a population's members do not share is left out."""
        started = next((found for one in self.repeats if (found := one.trial.settings())), None)
        trial = self.repeats[0].trial
        settings = started or {"run": trial.run, "env": trial.env}
        flat = dict(_flattened({key: value for key, value in settings.items() if key not in _NO_SETTINGS}))
        flat = {key.removeprefix("config."): value for key, value in flat.items() if key != "config.seed"}
        experiment = self.repeats[0].run.experiments[trial.experiment]
        if self.is_population:
            for other in self.repeats[0].members:
                theirs = dict(_flattened(other.settings().get("config", {})))
                flat |= {key: "varies" for key, value in theirs.items() if flat.get(key, value) != value}
        commit = (self.repeats[0].run.git or {}).get("commit")
        return flat | {"scheduler": experiment.scheduler, "git commit": commit and commit[:10]}


def run_names(runs: Sequence[Run]) -> list[str]:
    """The shortest ends of their paths that tell them apart."""
    paths = [run.path.resolve() for run in runs]
    names = [path.name for path in paths]
    if len(set(names)) == len(names):
        return names
    shared = os.path.commonpath(paths)
    return [os.path.relpath(path, shared) for path in paths]


def grouped(runs: Sequence[Run]) -> list[Repeats]:
    """Runs of one experiment at one commit are pooled, unless they repeat a seed: that is no new try."""
    groups: list[Repeats] = []
    by_settings: dict[tuple[str, str], list[Repeats]] = {}
    for run, name in zip(runs, run_names(runs), strict=True):
        for key, group in _groups_within(run, name).items():
            seeds = {repeat.trial.seed for repeat in group.repeats}
            alike = by_settings.setdefault(key, [])
            pool = next((one for one in alike if seeds.isdisjoint(r.trial.seed for r in one.repeats)), None)
            if pool is None:
                alike.append(group)
                groups.append(group)
            else:
                pool.repeats += group.repeats
    return groups


def _groups_within(run: Run, name: str) -> dict[tuple[str, str], Repeats]:
    groups: dict[tuple[str, str], Repeats] = {}
    commit = (run.git or {}).get("commit")
    shared = {
        experiment: json.dumps([experiment, commit, _without_seeds(settings)], sort_keys=True)
        for experiment, settings in run.resolved.items()
    }
    populations = run.populations()
    in_population = {member.id for members in populations for member in members}
    for members in [*populations, *([trial] for trial in run.trials if trial.id not in in_population)]:
        is_population = members[0].id in in_population
        params = {} if is_population else _without_seeds(members[0].params)
        key = shared[members[0].experiment], json.dumps(params, sort_keys=True)
        group = groups.setdefault(key, Repeats(params=params, is_population=is_population))
        winner = run.best(members) or members[0]
        group.repeats.append(Repeat(run=run, run_name=name, trial=winner, members=members))
    return groups


def _without_seeds(settings: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if key not in _SEED_KEYS}
    if isinstance(kept.get("config"), Mapping):
        kept["config"] = _without_seeds(kept["config"])
    return kept


def _flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
