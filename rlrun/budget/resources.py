"""What one trial occupies: processes, CPUs, GPUs, env instances and memory."""

import math
from dataclasses import dataclass, replace

from rlrun.budget.cadence import CYCLES
from rlrun.budget.forecast import Forecast, evaluation_episodes, is_exact
from rlrun.budget.terms import EnvView
from rlrun.experiment.trial import Trial

PROCESS_BYTES = 600_000_000
"""About what a trial's or a worker's process takes once torch and RLlib are loaded."""
_ROW_BYTES = 32
"""What replay keeps for a step besides its observation: action, reward, ending and priority."""


@dataclass(frozen=True, kw_only=True)
class Machine:
    cpus: int
    gpus: float
    memory_bytes: int


@dataclass(frozen=True, kw_only=True)
class Resources:
    worker_processes: int = 0
    cpus_asked: float = 1
    cpus: int = 1
    gpus_asked: float = 0
    gpus: float = 0
    training_envs: int = 0
    evaluation_envs: int = 0
    full_replay_bytes: int | None = None
    """None without replay, and where the size of an observation is unknown."""
    replay_bytes: int = 0
    """As much of it as the run can fill."""

    @property
    def env_instances(self) -> int:
        return self.training_envs + self.evaluation_envs

    @property
    def memory_bytes(self) -> int:
        return (1 + self.worker_processes) * PROCESS_BYTES + self.replay_bytes


def resources_of(trial: Trial, forecast: Forecast, machine: Machine) -> Resources:
    if forecast.sizes is None:
        return Resources()
    config, env = trial.config, forecast.terms.env
    offline = forecast.sizes.cadence.cycle == "offline"
    workers, each = 0 if offline else config["num_env_runners"], config["num_cpus_per_env_runner"]
    processes = min(workers, max(1, math.floor(machine.cpus / each))) if each else workers
    learners = config["num_learners"] if config["num_learners"] > 1 else 0
    training, evaluation = training_envs(trial, env), evaluation_envs(trial, env)
    if trial.max_env_instances is not None and evaluation:
        evaluation = max(1, min(evaluation, trial.max_env_instances - training))
    resources = Resources(
        worker_processes=processes,
        cpus_asked=1 + workers * each + learners,
        cpus=min(machine.cpus, math.ceil(1 + processes * each + learners)),
        gpus_asked=config["num_gpus"],
        gpus=min(config["num_gpus"], machine.gpus),
        training_envs=training,
        evaluation_envs=evaluation,
    )
    if forecast.sizes.cadence.cycle != "replay" or env.observation_bytes is None:
        return resources
    capacity, row = config["replay_buffer_config"]["capacity"], env.observation_bytes + _ROW_BYTES
    stored = capacity if env.is_multi_agent else min(capacity, forecast.env_steps.high or capacity)
    return replace(resources, full_replay_bytes=capacity * row, replay_bytes=stored * row)


def training_envs(trial: Trial, env: EnvView) -> int:
    if CYCLES[trial.run] == "offline":
        return 0
    envs = max(trial.config["num_env_runners"], 1) * _instances_per_worker(trial, env)
    return min(envs, math.ceil(trial.stop.get("episodes_total", envs))) if is_exact(trial) else envs


def evaluation_envs(trial: Trial, env: EnvView) -> int:
    """As many as the settings ask for, before they are lowered to fit `max_env_instances`."""
    if not trial.config["evaluation_interval"]:
        return 0
    if env.kind == "vector":
        return 1
    envs = max(trial.config["evaluation_num_env_runners"], 1) * _instances_per_worker(trial, env)
    return min(envs, evaluation_episodes(trial) or envs)


def fitted_to_instances(trial: Trial, env: EnvView) -> Trial:
    """The trial with as many of its default workers as `max_env_instances` leaves room for."""
    if trial.max_env_instances is None or trial.run not in CYCLES or "config.num_env_runners" in trial.places:
        return trial
    room = trial.max_env_instances - min(evaluation_envs(trial, env), 1)
    if training_envs(trial, env) <= room:
        return trial
    workers = room // _instances_per_worker(trial, env)
    # One worker would sample no faster than the trial's own process does.
    return replace(trial, config={**trial.config, "num_env_runners": workers if workers > 1 else 0})


def _instances_per_worker(trial: Trial, env: EnvView) -> int:
    return 1 if env.kind == "vector" else trial.config["num_envs_per_env_runner"]
