"""Turns experiments into what they will spend."""

from dataclasses import dataclass

from rlrun.experiment.load import Experiments
from rlrun.experiment.trial import Trial
from rlrun.notices import Notice


@dataclass(frozen=True, kw_only=True)
class TrialPlan:
    trial: Trial
    env_steps: int | None
    episodes: int | None
    gradient_updates: int | None
    worker_processes: int
    cpus: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    experiments: Experiments
    trials: tuple[TrialPlan, ...]
    notices: tuple[Notice, ...]
    total_env_steps: int | None
