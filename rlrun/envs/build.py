"""Turns the name in an experiment file into an env object, with its wrappers."""

import inspect
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium

from rlrun.envs.atari import Game
from rlrun.experiment.trial import Trial
from rlrun.import_paths import load_module, load_object
from rlrun.notices import UserError

CONFIG_PARAMETERS = {"config", "env_config", "cfg", "env_cfg", "conf", "env_context", "ctx", "context", "_"}


class EnvContext(dict[str, Any]):
    """`env_config`, with the attributes of RLlib's class of this name, and without importing RLlib."""

    remote = False
    recreated_worker = False

    def __init__(
        self,
        env_config: Mapping[str, Any] = {},
        *,
        worker_index: int = 0,
        vector_index: int = 0,
        num_workers: int = 0,
    ) -> None:
        super().__init__(deepcopy(dict(env_config)))
        self.worker_index, self.vector_index, self.num_workers = worker_index, vector_index, num_workers


def build_env(trial: Trial, context: EnvContext) -> Any:
    for module in trial.imports:
        load_module(module, trial.search_path)
    env = _bare_env(trial, context)
    for wrapper in trial.wrappers:
        for path, keywords in wrapper.items():
            env = load_object(path, trial.search_path)(env, **deepcopy(dict(keywords)))
    return env


def _bare_env(trial: Trial, context: EnvContext) -> Any:
    name = trial.env
    assert name is not None
    if creator := _registered_with_tune(name):
        return creator(context)
    module, _, env_id = name.rpartition(":")
    if module:
        load_module(module, trial.search_path)
    elif name not in gymnasium.registry and (
        name.startswith("ALE/") or "NoFrameskip" in name or name[-3:] in ("-v0", "-v4")
    ):
        _register_atari(name, trial)
    if env_id in gymnasium.registry:
        return _make(env_id, trial, context)
    if module or "." in name:
        return _call(load_object(name, trial.search_path), context)
    try:
        return gymnasium.make(name, disable_env_checker=True, **context)
    except gymnasium.error.DeprecatedEnv as error:
        raise UserError(str(error)) from None
    except gymnasium.error.UnregisteredEnv as error:
        advice = f"If your code registers {name}, list that module under `imports`, or give it to --import."
        raise UserError(f"{error} {advice}") from None


def _register_atari(name: str, trial: Trial) -> None:
    """Importing ale_py registers its games. Only a name that is surely one of them makes it a must."""
    try:
        load_module("ale_py", trial.search_path)
    except UserError:
        if name.startswith("ALE/") or "NoFrameskip" in name:
            raise


def _registered_with_tune(name: str) -> Callable[[EnvContext], Any] | None:
    registry = sys.modules.get("ray.tune.registry")
    if registry is None or not registry._global_registry.contains(registry.ENV_CREATOR, name):
        return None
    return registry._global_registry.get(registry.ENV_CREATOR, name)


def _make(env_id: str, trial: Trial, context: EnvContext) -> Any:
    spec = gymnasium.spec(env_id)
    if spec.entry_point is None:
        return gymnasium.make_vec(env_id, **{"num_envs": trial.config["num_envs_per_env_runner"], **context})
    is_atari = str(spec.entry_point).startswith("ale_py.")
    if is_atari and not trial.wrappers and {**spec.kwargs, **context}.get("obs_type") != "ram":
        return Game(env_id, context, trial.config["model_config"])
    # The loop always resets first, and every wrapper costs each step a call.
    return gymnasium.make(replace(spec, order_enforce=False), disable_env_checker=True, **context)


def _call(factory: Callable[..., Any], context: EnvContext) -> Any:
    """Hands over `env_config` as one argument, as RLlib does, or as keywords, as Gymnasium does."""
    if not callable(factory):
        raise UserError(f"`env` must name a class or a function that makes an env, not {factory!r}.")
    named = [
        parameter
        for parameter in inspect.signature(factory).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    required = [parameter for parameter in named if parameter.default is parameter.empty]
    candidates = required or [parameter for parameter in named[:1] if parameter.name in CONFIG_PARAMETERS]
    others_given = any(parameter.name in context for parameter in named[1:])
    if len(candidates) != 1 or candidates[0].name in context or (others_given and not required):
        return factory(**context)
    if candidates[0].kind is inspect.Parameter.KEYWORD_ONLY:
        return factory(**{candidates[0].name: context})
    return factory(context)
