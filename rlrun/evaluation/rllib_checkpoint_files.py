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
from ray.rllib.utils.checkpoints import Checkpointable
from ray.tune.registry import register_env

from rlrun.notices import UserError

CONSTRUCTOR = "class_and_ctor_args.pkl"
MODULES = "learner_group/learner/rl_module"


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
            self.modules = _restored(path / MODULES)
            self.to_module, self.to_env = self._pipelines()
            state = path / "env_runner/state.pkl"
            counters = pickle.loads(state.read_bytes()) if state.is_file() else {}
        self.env_steps = int(counters.get("num_env_steps_sampled_lifetime", 0))
        self.env_config = dict(config.env_config)
        self.settings = dict(_plain_settings(arguments[0]))
        self.env = env or _env_name(config.env, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def _pipelines(self) -> tuple[Any, Any]:
        if not self.config.is_online:
            module = self.modules["default_policy"]
            spaces = {"__env_single__": (module.observation_space, module.action_space)}
            return (
                self.config.build_env_to_module_connector(spaces=spaces),
                self.config.build_module_to_env_connector(spaces=spaces),
            )
        # Without a local env runner they are at the top.
        folder = self.path if (self.path / "env_to_module_connector").is_dir() else self.path / "env_runner"
        return _restored(folder / "env_to_module_connector"), _restored(folder / "module_to_env_connector")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"{self.path} needs code that cannot be imported: {error}.\nRun this in the folder that holds "
                "that code, with the version of Ray that wrote the checkpoint."
            ) from None
        except Exception as error:
            raise UserError(
                f"{self.path} is damaged, or from another version of Ray: {type(error).__name__}: {error}"
            ) from None


def _check_kind(path: Path) -> None:
    if (path / "policies").is_dir() or any(path.glob("*.tune_metadata")):
        raise UserError(
            f"{path} is from RLlib's old API stack, whose policies rlrun cannot play. Train again with rlrun, "
            "or load it with the Ray that wrote it."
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
            f"The checkpoint was only partly written or copied: {folder / pattern} is missing. Name an earlier one."
        )


def _constructor(folder: Path) -> tuple[Any, Sequence[Any], Mapping[str, Any]]:
    _require(folder, CONSTRUCTOR)
    saved = pickle.loads((folder / CONSTRUCTOR).read_bytes())
    return saved["class"], *saved["ctor_args_and_kwargs"]


def _restored(folder: Path) -> Any:
    """RLlib's `from_checkpoint` would pass over a class that it cannot import, and over a part that is missing."""
    made_by, arguments, keywords = _constructor(folder)
    made = made_by(*arguments, **keywords)
    _require_parts(made, folder)
    made.restore_from_path(str(folder), filesystem=LocalFileSystem())
    return made


def _require_parts(component: Checkpointable, folder: Path) -> None:
    _require(folder, f"{component.STATE_FILE_NAME}.*")
    parts = component.get_checkpointable_components()
    for name, part in parts:
        if sum(name == other for other, _ in parts) > 1 and part.get_state():
            raise UserError(f"{folder} had several {name} pieces, and RLlib saved the state of only one.")
        _require_parts(part, folder / name)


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
