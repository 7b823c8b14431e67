"""Builds RLlib's learner around a policy. This layer's uses of RLlib's private names are all here."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.cql import CQLConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.iql import IQLConfig
from ray.rllib.algorithms.marwil import MARWILConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.algorithms.tqc import TQCConfig
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.utils.schedules.scheduler import Scheduler

from rlrun.experiment.trial import Trial
from rlrun.notices import UserError
from rlrun.policy.own_modules import load_subclass
from rlrun.policy.policy import Policy

CONFIG_CLASSES = {
    "PPO": PPOConfig,
    "DQN": DQNConfig,
    "R2D2": DQNConfig,
    "SAC": SACConfig,
    "TQC": TQCConfig,
    "IMPALA": IMPALAConfig,
    "APPO": APPOConfig,
    "BC": BCConfig,
    "MARWIL": MARWILConfig,
    "CQL": CQLConfig,
    "IQL": IQLConfig,
}
LEARNING_RATE_KEYS = {
    "qf": "critic_lr",
    "qf_twin": "critic_lr",
    "policy": "actor_lr",
    "alpha": "alpha_lr",
    "value": "value_lr",
}
# Their values are rlrun's own, or name code. A learner that got them would act on them, or trip over them.
KEPT_FROM_THE_LEARNER = {
    "policies",
    "policy_mapping_fn",
    "policies_to_train",
    "algorithm_config_overrides_per_module",
    "evaluation_config",
    "replay_buffer_config",
    "num_learners",
    "num_gpus",
}
WORK_OF_THE_BATCH_BUILDERS = {
    "AddOneTsToEpisodesAndTruncate",
    "AddNextObservationsFromEpisodesToTrainBatch",
    "GeneralAdvantageEstimation",
}


class LoggedValues:
    """Keeps the latest values in place of RLlib's metrics logger, which costs more than a small update."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}

    def log_value(self, key: Any, value: Any, **_: Any) -> None:
        self.values[_name(key)] = value.detach() if isinstance(value, torch.Tensor) else value

    def log_dict(self, values: Mapping[Any, Any], *, key: Any = (), **_: Any) -> None:
        for name, value in values.items():
            self.log_value((*_path(key), *_path(name)), value)

    @contextmanager
    def log_time(self, *_: Any, **__: Any) -> Iterator[None]:
        yield

    def peek(self, key: Any, default: Any = None, **_: Any) -> Any:
        return self.values.get(_name(key), default)

    def __contains__(self, key: Any) -> bool:
        return _name(key) in self.values


def _path(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _name(key: Any) -> str:
    """Without the module's id, which leads: a learner has one module."""
    return "/".join(map(str, key[1:] or key)) if isinstance(key, tuple) else str(key)


class _NoConnectors:
    """Batches come finished, and each of RLlib's connectors takes tens of milliseconds to build."""

    def _ignore(self, *arguments: Any) -> None:
        if (name := type(arguments[-1]).__name__) not in WORK_OF_THE_BATCH_BUILDERS:
            raise UserError(f"Your learner adds the connector {name}. Name it in learner_connector instead.")

    append = prepend = insert_after = insert_before = _ignore


def build_learner(trial: Trial, policy: Policy, *, gpu: bool) -> Any:
    config = CONFIG_CLASSES[trial.run]()
    set_config(config, policy.config)
    config.num_learners, config.num_gpus_per_learner, config.log_gradients = 0, int(gpu), False
    config._model_config = policy.config["model_config"]
    config.build_learner_connector = lambda **_: _NoConnectors()
    own_class = policy.config["learner_class"]
    learner_class = (
        load_subclass(own_class, Learner, trial.search_path)
        if own_class
        else config.get_default_learner_class()
    )
    needed = (RLModule, *learner_class.rl_module_required_apis()) if policy.has_own_code else ()
    if missing := [api.__name__ for api in needed if not isinstance(policy.module, api)]:
        raise UserError(
            f"To be trained by {learner_class.__name__}, the module of {policy.name} must be a TorchRLModule "
            f"with {missing[-1]}. A module that only acts must be left out of policies_to_train."
        )
    modules = MultiRLModule(rl_module_specs={})
    modules.add_module(policy.name, policy.module)
    learner = learner_class(config=config, module=modules)
    learner.build()
    # IMPALA's learner starts a thread to feed. Here the trial's own thread learns while workers sample.
    learner.shutdown()
    learner.metrics = LoggedValues()
    return learner


def set_config(config: Any, settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        if key in vars(config) and key not in KEPT_FROM_THE_LEARNER:
            setattr(config, key, value)
    config._train_batch_size_per_learner = settings["train_batch_size"]


def optimizers(learner: Any, policy: str) -> dict[str, torch.optim.Optimizer]:
    return dict(learner.get_optimizers_for_module(policy))


def coefficients(learner: Any, policy: str) -> dict[str, torch.Tensor]:
    """What the learner adapts outside the module. RLlib's own checkpoints leave these out."""
    names = {
        "kl_coeff": "curr_kl_coeffs_per_module",
        "log_alpha": "curr_log_alpha",
        "advantage_norm": "moving_avg_sqd_adv_norms_per_module",
    }
    return {name: getattr(learner, field)[policy] for name, field in names.items() if hasattr(learner, field)}


def last_target_updates(learner: Any) -> dict[str, int]:
    """By policy; the learner's own dict."""
    return getattr(learner, "last_update_ts_by_mid", getattr(learner, "_last_update_ts_by_mid", {}))


def follow_schedules(learner: Any, policy: str, clock: int) -> None:
    """Sets learning rates and coefficients to what the learner's config gives at this step."""
    for name, optimizer in optimizers(learner, policy).items():
        known = name in LEARNING_RATE_KEYS or name == "default_optimizer"
        if known and optimizer in learner._optimizer_lr_schedules:
            setting = getattr(learner.config, LEARNING_RATE_KEYS.get(name, "lr"))
            learner._optimizer_lr_schedules[optimizer] = Scheduler(setting)
        if schedule := learner._optimizer_lr_schedules.get(optimizer):
            learner._set_optimizer_lr(optimizer, schedule.update(clock))
    if hasattr(learner, "entropy_coeff_schedulers_per_module"):
        learner.entropy_coeff_schedulers_per_module[policy].update(clock)
    if hasattr(learner, "target_entropy"):
        learner.target_entropy[policy]


def forget_coefficient_settings(learner: Any) -> None:
    for field in ("entropy_coeff_schedulers_per_module", "target_entropy"):
        getattr(learner, field, {}).clear()


def stock_update(learner: Any, batch: Mapping[str, Any]) -> None:
    _, losses, _ = learner._update(batch)
    learner.metrics.log_value("total_loss", sum(losses.values()))


def update_schedules_only(learner: Any, timesteps: Mapping[str, int]) -> None:
    Learner.after_gradient_based_update(learner, timesteps=timesteps)
