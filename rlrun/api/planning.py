"""Plans: what an experiment will spend on this machine."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.budget.machine import available_cpus, available_gpus, available_memory
from rlrun.budget.plan import Plan, make_plan
from rlrun.budget.terms import Measured
from rlrun.experiment.load import load_experiments
from rlrun.experiment.records import Experiments
from rlrun.experiment.trial import Trial
from rlrun.notices import UserError

PROBE_SECONDS = 3.0
"""Shared among the different envs of a file."""


def plan(
    file: str | Path | None,
    *,
    overrides: Sequence[str] = (),
    only: str | None = None,
    imports: Sequence[str] = (),
    inline: Mapping[str, Any] | None = None,
    episode_length: float | None = None,
    probe: bool = False,
) -> Plan:
    """Reads an experiment file, or the same settings given `inline`, and plans it.

    `overrides` are `dotted.key=value`, and `only` names one experiment of the file. No env is built unless
    `probe` is set. Raises UserError for bad input.
    """
    experiments = load_experiments(
        None if file is None else Path(file),
        overrides=overrides,
        only=only,
        imports=imports,
        inline=None if inline is None else dict(inline),
    )
    return plan_of(experiments, episode_length=episode_length, probe=probe)


def plan_of(
    experiments: Experiments,
    *,
    episode_length: float | None = None,
    probe: bool = False,
    cpus: int | None = None,
    gpus: float | None = None,
    memory_bytes: int | None = None,
) -> Plan:
    """CPUs, GPUs and memory are this process's allocation unless they are given, as for a cluster."""
    if episode_length is not None and not (math.isfinite(episode_length) and 1 <= episode_length <= 1e12):
        raise UserError(f"--episode-length is a number of steps from 1 to 1e12, not {episode_length:g}.")
    return make_plan(
        experiments,
        cpus=available_cpus() if cpus is None else cpus,
        gpus=available_gpus() if gpus is None else gpus,
        memory_bytes=available_memory() if memory_bytes is None else memory_bytes,
        episode_length=episode_length,
        probe=_probe_envs(experiments) if probe else None,
    )


def _probe_envs(experiments: Experiments) -> Callable[[Trial], Measured | None]:
    """Builds each different env once."""
    from rlrun.envs.probe import probe_env

    def env_of(trial: Trial) -> str:
        return repr((trial.env, trial.wrappers, trial.config.get("env_config"), trial.config.get("horizon")))

    envs = {env_of(trial): trial for trial in experiments.trials if trial.env is not None}
    found = {name: probe_env(trial, seconds=PROBE_SECONDS / len(envs)) for name, trial in envs.items()}
    return lambda trial: found.get(env_of(trial))
