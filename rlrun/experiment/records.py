"""What an experiment file comes to: experiments, their trials and their schedulers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rlrun.experiment.locating import MISSING_CODE, NOT_INSTALLED
from rlrun.experiment.ranges import Range
from rlrun.experiment.trial import Trial
from rlrun.notices import Notice, Place, UserError
from rlrun.seeds import nth_seed


@dataclass(frozen=True, kw_only=True)
class Scheduler:
    type: Literal["pbt", "asha"]
    time_attr: str
    options: Mapping[str, Any]
    """Tune's other parameters under Tune's names, with the defaults filled in.

    pbt: perturbation_interval, burn_in_period, quantile_fraction, resample_probability,
    perturbation_factors, synch. asha: max_t, grace_period, reduction_factor, brackets, stop_last_trials.
    """
    mutations: Mapping[str, Range] = field(default_factory=dict)
    """By dotted name within a trial's config."""

    def as_data(self) -> dict[str, Any]:
        data = {"type": self.type, "time_attr": self.time_attr, **self.options}
        if self.mutations:
            data["hyperparam_mutations"] = {name: values.as_data() for name, values in self.mutations.items()}
        return data


@dataclass(frozen=True, kw_only=True)
class Experiment:
    name: str
    trials: tuple[Trial, ...]
    metric: str = "episode_reward_mean"
    mode: Literal["max", "min"] = "max"
    max_total_timesteps: int | None = None
    max_concurrent_trials: int | None = None
    loggers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Tune callbacks, as `{import path: keywords}`."""
    scheduler: Scheduler | None = None
    populations: tuple[tuple[str, ...], ...] = ()
    """The ids of the trials that a scheduler compares with each other: one group for each of `seeds`."""
    schedule: tuple[Mapping[str, Any], ...] = ()
    """`{"at": timesteps_total, "config": {dotted key: value}}`, in order of time."""
    places: Mapping[str, Place] = field(default_factory=dict, compare=False)
    """By dotted name (`max_total_timesteps`, `scheduler.perturbation_interval`)."""


@dataclass(frozen=True, kw_only=True)
class Experiments:
    name: str
    """Safe as a folder's name."""
    experiments: tuple[Experiment, ...]
    resolved: Mapping[str, Any]
    """`{experiment's name: settings}`, as plain data. Loading it gives the same trials."""
    notices: tuple[Notice, ...] = ()
    storage_path: str | None = None
    search_path: tuple[str, ...] = ()

    @property
    def trials(self) -> tuple[Trial, ...]:
        return tuple(trial for experiment in self.experiments for trial in experiment.trials)

    def require_installed(self) -> None:
        """Raises UserError if code is missing that training needs, though planning does not."""
        codes = (NOT_INSTALLED, MISSING_CODE)
        missing = [replace(notice, level="error") for notice in self.notices if notice.code in codes]
        if missing:
            raise UserError(missing)

    def with_seed(self, drawn: int) -> "Experiments":
        """These experiments, with `drawn` for the seed of each that has none. Sampled values stay."""
        experiments, resolved = [], dict(self.resolved)
        for experiment in self.experiments:
            if any(trial.seed is None for trial in experiment.trials):
                resolved[experiment.name] = {**resolved[experiment.name], "drawn_seed": drawn}
                trials = tuple(
                    replace(trial, seed=repeat_seed(drawn, trial.repeat)) if trial.seed is None else trial
                    for trial in experiment.trials
                )
                experiment = replace(experiment, trials=trials)
            experiments.append(experiment)
        return replace(self, experiments=tuple(experiments), resolved=resolved)


def repeat_seed(seed: int, repeat: int) -> int:
    """The seed itself for the first of `num_samples`, and a distinct one for each of the others."""
    return nth_seed(seed, "repeat", repeat) if repeat else seed
