"""The keys of a trial's results, which stops, metrics and schedulers name, in all their spellings."""

import re
from collections.abc import Mapping
from typing import Any

from rlrun.experiment.algorithms import OFFLINE
from rlrun.experiment.findings import Invalid, suggestion
from rlrun.experiment.installed import ATARI_IDS, GYMNASIUM_ENVS, LEARNER_WORDS

_RETURNS = {
    "episode_reward_mean": "episode_return_mean",
    "episode_reward_min": "episode_return_min",
    "episode_reward_max": "episode_return_max",
    "episode_len_mean": "",
}
SPELLINGS = {
    "timesteps_total": "num_env_steps_sampled_lifetime num_env_steps_sampled num_steps_sampled",
    "episodes_total": "num_episodes_lifetime",
    "agent_timesteps_total": "num_agent_steps_sampled_lifetime num_agent_steps_sampled",
    "trained_samples_total": "",
    "training_iteration": "iterations_since_restore",
    "time_total_s": "time_since_restore",
    **_RETURNS,
    "gradient_updates": "num_grad_updates_lifetime",
    "num_env_steps_trained": "num_env_steps_trained_lifetime num_steps_trained",
    "timesteps_this_iter": "num_env_steps_sampled_this_iter",
    "episodes_this_iter": "num_episodes",
    "time_this_iter_s": "",
}
EVALUATION_KEYS = (*_RETURNS, "episodes", "success_rate")
COUNTERS = (
    *("timesteps_total", "episodes_total", "agent_timesteps_total", "trained_samples_total"),
    *("training_iteration", "gradient_updates", "num_env_steps_trained"),
)

_CANONICAL = {spelling: name for name, others in SPELLINGS.items() for spelling in (name, *others.split())}
_FOLDER = re.compile(r"(?:env_runners|env_runner_results|sampler_results|counters|info)/")
_FAMILIES = {
    "agent_reward_mean": "agent_reward_mean",
    "agent_episode_returns_mean": "agent_reward_mean",
    "policy_reward_mean": "policy_reward_mean",
    "module_episode_returns_mean": "policy_reward_mean",
    "custom_metrics": "custom_metrics",
    "learners": "learners",
    "learner": "learners",
}
_WITHOUT_ENV_STEPS = (
    *("trained_samples_total", "training_iteration", "time_total_s", "time_this_iter_s", "gradient_updates"),
    *("num_env_steps_trained", "evaluation", "learners", "custom_metrics"),
)


def result_key(typed: str, algorithm: str, config: Mapping[str, Any], env: str | None = None) -> str:
    """The canonical spelling. Raises Invalid if a trial with this config can never report it."""
    key = _canonical(typed, config)
    if algorithm in OFFLINE and key in ("timesteps_total", "agent_timesteps_total"):
        return "trained_samples_total"
    family, _, rest = key.partition("/")
    policy, _, metric = rest.partition("/")
    one_agent = env in GYMNASIUM_ENVS or env in ATARI_IDS
    policies = config.get("policies") or (["default_policy"] if one_agent else None)
    if family == "agent_reward_mean" and one_agent:
        raise _never(f"{env} has only one agent. Use episode_reward_mean.")
    if algorithm in OFFLINE and family not in _WITHOUT_ENV_STEPS:
        raise _never(f"{algorithm} plays no episodes but evaluation's. Use evaluation/episode_reward_mean.")
    if algorithm not in OFFLINE and key == "trained_samples_total":
        raise _never("only offline algorithms count it. Use timesteps_total or gradient_updates.")
    if family == "evaluation" and not config.get("evaluation_interval"):
        raise _never("nothing is evaluated during training. Set config.evaluation_interval.")
    if family == "custom_metrics" and not _has_callbacks(config):
        raise _never("custom metrics come from callbacks, and there are none.")
    if family in ("learners", "policy_reward_mean") and isinstance(policies, list) and policy not in policies:
        raise _never(f"the policies are {', '.join(policies)}.")
    if family == "learners" and not config.get("learner_class") and not _is_learner_metric(metric):
        raise _never(f"write learners/POLICY/METRIC, with one of RLlib's.{suggestion(metric, LEARNER_WORDS)}")
    return key


def _canonical(typed: str, config: Mapping[str, Any]) -> str:
    if typed.startswith("evaluation/"):
        name = _FOLDER.sub("", typed.removeprefix("evaluation/"), count=1)
        name = {"num_episodes": "episodes", "episodes_this_iter": "episodes"}.get(
            name, _CANONICAL.get(name, name)
        )
        if name not in EVALUATION_KEYS:
            raise _never(f"evaluation reports {', '.join(EVALUATION_KEYS)}.")
        return f"evaluation/{name}"
    folder = _FOLDER.match(typed)
    name = typed[folder.end() :] if folder else typed
    if typed == "env_runners/num_env_steps_sampled":
        return "timesteps_this_iter"
    if name in _CANONICAL:
        return _CANONICAL[name]
    family, _, rest = name.partition("/")
    if rest.startswith("__all_modules__/") and (total := _CANONICAL.get(rest.partition("/")[2])):
        return total
    if family in _FAMILIES and rest:
        return f"{_FAMILIES[family]}/{rest.replace('/learner_stats/', '/')}"
    if typed.startswith("env_runners/") and _has_callbacks(config):
        return f"custom_metrics/{name}"
    raise _never(f"there is no such result.{suggestion(name, _CANONICAL)}")


def _has_callbacks(config: Mapping[str, Any]) -> bool:
    return bool(config.get("callbacks") or config.get("callback_functions"))


def _is_learner_metric(name: str) -> bool:
    return name in LEARNER_WORDS or name.endswith(("_learning_rate", "_global_norm"))


def _never(why: str) -> Invalid:
    return Invalid(f"can never be reported: {why}", "unknown-result")
