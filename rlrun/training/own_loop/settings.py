"""Divides an own loop's settings between the Algorithm and rlrun's sampling and evaluation."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.dqn.default_dqn_rl_module import DefaultDQNRLModule

from rlrun.experiment.findings import Invalid, suggestion
from rlrun.experiment.load import load_experiments
from rlrun.experiment.result_keys import result_key
from rlrun.experiment.trial import Trial
from rlrun.notices import Notice, UserError
from rlrun.policy.own_algorithm import SETTINGS, algorithm_class, algorithm_config
from rlrun.training.own_loop.rllib_algorithm import has_own_runner_connectors
from rlrun.training.rllib_learner import KEPT_FROM_THE_LEARNER

AS_WRITTEN = "as_written"
# The class's default config may set these, so they are read from its config.
SHARED = (
    *("num_env_runners", "num_envs_per_env_runner", "batch_mode", "explore", "normalize_actions"),
    *("clip_actions", "clip_rewards", "min_sample_timesteps_per_iteration", "min_time_s_per_iteration"),
    *("min_train_timesteps_per_iteration", "metrics_num_episodes_for_smoothing", "evaluation_interval"),
    *("evaluation_duration", "evaluation_duration_unit", "evaluation_num_env_runners"),
)
# These never reach the Algorithm.
RLRUNS = (
    *("horizon", "observation_filter", "evaluation_cases", "evaluation_config", "callbacks"),
    "max_num_env_runner_restarts",
)
# RLlib's config takes most of these without a word, and its training reads none of them.
DEAD = (
    *("model", "timesteps_per_iteration", "sgd_minibatch_size", "num_sgd_iter", "learning_starts"),
    *("buffer_size", "prioritized_replay", "min_iter_time_s", "metrics_smoothing_episodes"),
    *("num_envs_per_worker", "num_rollout_workers"),
)
UNSUPPORTED = ("multiagent", "policies", "env_to_module_connector", "module_to_env_connector", "output")


def completed(trial: Trial) -> Trial:
    """The trial with the config that sampling and evaluation expect, and the Algorithm's within it."""
    if trial.run == "DreamerV3":
        return replace(trial, config={**trial.config, "graph_capture": False, SETTINGS: _for_dreamer(trial)})
    written = trial.config.get(AS_WRITTEN, trial.config)
    settings = {key: value for key, value in written.items() if key not in RLRUNS}
    _refuse(trial, [f"the key {key}" for key in UNSUPPORTED if written.get(key)])
    if dead := [key for key in DEAD if key in written]:
        raise UserError(
            f"The config of {trial.run} goes to RLlib as written, which no longer reads {', '.join(dead)}. "
            "Use today's keys: `rlrun resolve` prints them for the algorithm that yours is built on."
        )
    config = algorithm_config(trial.run, settings, trial.search_path)
    _check(trial, config)
    env = trial.env or config.env
    if not isinstance(env, str):
        raise UserError(f"{trial.run} needs an `env` beside `config`: a Gymnasium id or an import path.")
    ours = {key: getattr(config, key) for key in SHARED} | {k: written[k] for k in RLRUNS if k in written}
    is_greedy = (config.evaluation_config or {}).get("explore") is False
    inline = {"run": "PPO", "env": env, "stop": {"training_iteration": 1}, "config": ours}
    (checked,) = load_experiments(None, inline=inline, search_path=trial.search_path).trials
    module = config.rl_module_spec.module_class
    complete = {
        **checked.config,
        "env_config": dict(config.env_config),
        "graph_capture": False,
        "action_mask_key": None,
        "epsilon": config.epsilon if issubclass(module, DefaultDQNRLModule) else None,
        "exploration_temperature": None,
        "rl_module_spec": None if module.__module__.startswith("ray.") else {"module_class": module.__name__},
        SETTINGS: settings,
        AS_WRITTEN: written,
    }
    if is_greedy and "explore" not in written.get("evaluation_config", {}):
        complete["evaluation_config"] = {**complete["evaluation_config"], "explore": False}
    stop = {canonical_key(key, complete): limit for key, limit in trial.stop.items()}
    return replace(trial, env=checked.env, config=complete, stop=stop)


def canonical_key(key: str, config: Mapping[str, Any]) -> str:
    """A key that rlrun does not know may be a metric of the Algorithm's own."""
    with contextlib.suppress(Invalid):
        return result_key(key, "PPO", config)
    return key


def unknown_keys(trial: Trial) -> list[Notice]:
    known = algorithm_class(trial.run, trial.search_path).get_default_config()
    return [
        Notice(
            level="warning",
            code="unknown-key",
            message=f"The config of {trial.run} has no {key}.{suggestion(key, vars(known))} "
            f"It is set all the same, for your code to read as self.config.{key}.",
            place=trial.places.get(f"config.{key}"),
        )
        for key in trial.config[SETTINGS]
        if not hasattr(known, key) and key not in ("lambda", "num_workers", "learner_connector")
    ]


def _for_dreamer(trial: Trial) -> dict[str, Any]:
    defaults = algorithm_class(trial.run, ()).get_default_config()
    known = {*vars(defaults), "learner_class", "rl_module_spec"} - KEPT_FROM_THE_LEARNER
    left_out = ("train_batch_size", "observation_filter", "callbacks")
    settings = {key: value for key, value in trial.config.items() if key in known and key not in left_out}
    if settings["rollout_fragment_length"] == "auto":
        settings["rollout_fragment_length"] = 1
    return {**settings, "replay_buffer_config": trial.config["replay_buffer_config"]}


def _check(trial: Trial, config: Any) -> None:
    own_class = algorithm_class(trial.run, trial.search_path)
    problems = {
        "several policies": config.is_multi_agent,
        "recorded data": config.is_offline,
        "num_learners above 1": config.num_learners > 1,
        "RLlib's old API stack": not config.enable_env_runner_and_connector_v2,
        "an env runner of its own": config.env_runner_cls,
        "connectors between the env and the module": has_own_runner_connectors(config),
        "a custom_evaluation_function": config.custom_evaluation_function,
        "a step() of its own; move that code into training_step()": own_class.step is not Algorithm.step,
    }
    _refuse(trial, [problem for problem, applies in problems.items() if applies])


def _refuse(trial: Trial, problems: list[str]) -> None:
    if problems:
        raise UserError(f"rlrun cannot run {trial.run} with {', nor with '.join(problems)}.")
