"""Reads one checkpoint of RLlib's new API stack, without building its Algorithm or starting Ray."""

import inspect
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pyarrow.fs import LocalFileSystem
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils.checkpoints import Checkpointable, try_import_msgpack
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune.registry import register_env

from rlrun.notices import UserError
from rlrun.policy.connectors import factory_arguments

CONSTRUCTOR = "class_and_ctor_args.pkl"
MODULES = "learner_group/learner/rl_module"
TO_MODULE = "env_to_module_connector"


class Saved:
    """It crosses to another process as its path, and is read again there."""

    def __init__(self, path: Path, *, env: str | None, search_path: Sequence[str]) -> None:
        self.path, self._reopen = path, partial(Saved, path, env=env, search_path=search_path)
        sys.path += [folder for folder in search_path if folder not in sys.path]
        _check_kind(path)
        with self._reading():
            algorithm, arguments, _ = _constructor(path)
            self.algorithm = algorithm.__name__
            self.config = config = AlgorithmConfig.from_state(arguments[0])
            made_by, module_arguments, keywords = _constructor(path / MODULES)
            self.modules = made_by(*module_arguments, **keywords)
            _restore(self.modules, path / MODULES)
            self.to_module, self.to_env = self._pipelines()
            self.env_steps = _env_steps(path)
        self.env_config = dict(config.env_config)
        self.settings = dict(_plain_settings(arguments[0]))
        self.env = env or _env_name(config.env, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def _pipelines(self) -> tuple[Any, Any]:
        """From the config, as an Algorithm builds them: a piece's own pickle may lack its arguments."""
        # Without a local env runner they are at the top, and an offline algorithm saves none.
        folder = self.path if (self.path / TO_MODULE).is_dir() else self.path / "env_runner"
        if self.config.is_online:
            pair = _constructor(folder / TO_MODULE)[1][:2]
        else:
            module = self.modules["default_policy"]
            pair = (module.observation_space, module.action_space)
        arguments = factory_arguments(*pair)
        to_module = self.config.build_env_to_module_connector(*arguments)
        to_env = self.config.build_module_to_env_connector(*arguments[:2])
        if self.config.is_online:
            _restore(to_module, folder / TO_MODULE)
            _restore(to_env, folder / "module_to_env_connector")
        return to_module, to_env

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"{self.path} needs code that cannot be imported: {error}.\nRun this in the folder that "
                "holds that code, with the version of Ray that wrote the checkpoint."
            ) from None
        except Exception as error:
            raise UserError(
                f"{self.path} is damaged, or from another version of Ray: {type(error).__name__}: {error}"
            ) from None


def _check_kind(path: Path) -> None:
    if (path / "policies").is_dir() or any(path.glob("*.tune_metadata")):
        raise UserError(
            f"{path} is from RLlib's old API stack, whose policies rlrun cannot play. Train again with "
            "rlrun, or load it with the Ray that wrote it."
        )
    if not (path / "rllib_checkpoint.json").is_file() and (path / "metadata.json").is_file():
        raise UserError(
            f"{path} is one part of a checkpoint. Name the folder that has rllib_checkpoint.json."
        )
    # RLlib writes it last.
    _require(path, "algorithm_state.*")


def _require(folder: Path, pattern: str) -> None:
    if not any(folder.glob(pattern)):
        raise UserError(
            f"The checkpoint was only partly written or copied: {folder / pattern} is missing. "
            "Name an earlier one."
        )


def _constructor(folder: Path) -> tuple[Any, Sequence[Any], Mapping[str, Any]]:
    _require(folder, CONSTRUCTOR)
    saved = pickle.loads((folder / CONSTRUCTOR).read_bytes())
    return saved["class"], *saved["ctor_args_and_kwargs"]


def _restore(component: Checkpointable, folder: Path) -> None:
    _require_parts(component, folder)
    component.restore_from_path(str(folder), filesystem=LocalFileSystem())


def _require_parts(component: Checkpointable, folder: Path) -> None:
    """RLlib would pass over a missing part, and leave it with random weights or an empty filter."""
    _require(folder, f"{component.STATE_FILE_NAME}.*")
    parts = [(name, part) for name, part in component.get_checkpointable_components() if part.get_state()]
    for name, part in parts:
        if sum(name == other for other, _ in parts) > 1:
            raise UserError(f"{folder} had several {name} pieces, and RLlib saved the state of only one.")
        _require_parts(part, folder / name)


def _env_steps(path: Path) -> int:
    """DQN's exploration follows them."""
    packed = path / "algorithm_state.msgpack"
    state = (
        try_import_msgpack(error=True).loads(packed.read_bytes(), strict_map_key=False)
        if packed.is_file()
        else pickle.loads((path / "algorithm_state.pkl").read_bytes())
    )
    metrics = MetricsLogger(root=True)
    metrics.set_state(state["metrics_logger"])
    return int(metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"), default=0))


def _env_name(env: Any, path: Path) -> str:
    if isinstance(env, str):
        return env
    if not inspect.isclass(env):
        raise UserError(f"{path} does not say which env it was trained on. Name it with --env.")
    # A class from a script is in the pickle itself, so no import path leads to it.
    register_env(env.__name__, env)
    return env.__name__


def _plain_settings(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted name, those that can tell a sweep's trials apart."""
    for key, value in settings.items():
        name = prefix + str(key).lstrip("_")
        if isinstance(value, Mapping):
            yield from _plain_settings(value, f"{name}.")
        elif hasattr(value, "__dataclass_fields__"):
            yield from _plain_settings(vars(value), f"{name}.")
        elif _is_plain(value):
            yield name, value


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value))
        if isinstance(value, list | tuple)
        else isinstance(value, str | int | float)
    )
