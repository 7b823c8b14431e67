"""Users' RLlib callbacks, and what they are given in place of RLlib's env runners."""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from gymnasium import spaces
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rlrun.envs.interface import SOLE_AGENT, EnvShape
from rlrun.experiment.config_keys import HOOKS
from rlrun.experiment.trial import Trial
from rlrun.import_paths import load_object
from rlrun.notices import Notice, UserError


class Callbacks:
    """One object of each class for each process."""

    def __init__(self, trial: Trial) -> None:
        self.hooks: dict[str, list[Callable[..., Any]]] = {}
        """Only those that the user has written."""
        self.notices: list[Notice] = []
        for path in trial.config["callbacks"]:
            self._add_class(path, load_object(path, trial.search_path))
        for hook, paths in trial.config["callback_functions"].items():
            for path in paths:
                self.hooks.setdefault(hook, []).append(load_object(path, trial.search_path))

    def __call__(self, hook: str, **arguments: Any) -> None:
        for function in self.hooks.get(hook, ()):
            function(**arguments)

    def _add_class(self, path: str, factory: Any) -> None:
        made_by = getattr(factory, "func", factory)
        if not (inspect.isclass(made_by) and issubclass(made_by, RLlibCallback)):
            raise UserError(
                f"callbacks: {path} is no subclass of RLlibCallback. Name a function under its hook, "
                f"as in `callbacks: {{on_episode_end: {path}}}`, and a Tune callback under `loggers`."
            )
        made = factory()
        for name in dir(made_by):
            if not name.startswith("on_") or getattr(made_by, name) is getattr(RLlibCallback, name, None):
                continue
            if name in HOOKS:
                self.hooks.setdefault(name, []).append(getattr(made, name))
            else:
                message = f"{path} has {name}, which is never called. The hooks are {', '.join(HOOKS)}."
                self.notices.append(Notice(level="warning", code="callback-hook", message=message))


class StandIn:
    """Takes the place of one of RLlib's objects, and says so when asked for more than it has."""

    def __init__(self, name: str, /, **attributes: Any) -> None:
        vars(self).update(attributes, _name=name)

    def __getattr__(self, attribute: str) -> Any:
        known = ", ".join(name for name in dir(self) if not name.startswith("_"))
        raise AttributeError(
            f"rlrun builds no RLlib Algorithm, and its stand-in for `{vars(self).get('_name')}` has no "
            f"`{attribute}`. It has: {known}."
        )


class Config(StandIn):
    """The trial's settings, as attributes and as items."""

    def __init__(self, trial: Trial, **more: Any) -> None:
        super().__init__("config", **{**deepcopy(dict(trial.config)), "env": trial.env, **more})

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def __setattr__(self, key: str, value: Any) -> None:
        raise AttributeError(f"A callback cannot change config.{key}. Use a schedule, or PBT.")

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key, default)


class SubEnvList(StandIn):
    """One worker's envs, with what callbacks use of Gymnasium's `SyncVectorEnv`."""

    def __init__(self, envs: Sequence[Any], shape: EnvShape) -> None:
        super().__init__(
            "env", envs=list(envs), num_envs=len(envs), unwrapped=self, **space_attributes(*env_spaces(shape))
        )

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        found = [getattr(_holder(env, name), name) for env in self.envs]
        return tuple(value(*arguments, **keywords) if callable(value) else value for value in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        each = values if isinstance(values, list | tuple) else [values] * len(self.envs)
        for env, value in zip(self.envs, each, strict=True):
            setattr(_holder(env, name), name, value)


def _holder(env: Any, name: str) -> Any:
    """The outermost of an env's wrappers that has this attribute, or else the bare env."""
    while name not in dir(env) and "env" in vars(env):
        env = env.env
    return env


def env_spaces(shape: EnvShape) -> tuple[Any, Any]:
    """RLlib gives a multi-agent env's spaces as Dicts by agent."""
    if not shape.multi_agent:
        return shape.spaces[SOLE_AGENT]
    by_agent: Any = shape.spaces.items()
    seen, done = (spaces.Dict({agent: pair[side] for agent, pair in by_agent}) for side in (0, 1))
    return seen, done


def space_attributes(observation_space: Any, action_space: Any) -> dict[str, Any]:
    both = {"observation_space": observation_space, "action_space": action_space}
    return both | {f"single_{name}": space for name, space in both.items()}


class Journal(MetricsLogger):
    """A worker's logger. The trial logs its entries again, so a mean is over all values, not over means."""

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[tuple[Any, Any, dict[str, Any]]] = []

    def log_value(self, key: Any, value: Any, **settings: Any) -> None:
        super().log_value(key, value, **settings)
        self._entries.append((key, value, settings))

    @contextmanager
    def log_time(self, key: Any, **settings: Any) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.log_value(key, time.perf_counter() - began, **settings)

    def take(self) -> list[tuple[Any, Any, dict[str, Any]]]:
        entries, self._entries = self._entries, []
        if entries:
            self.reduce()
        return entries
