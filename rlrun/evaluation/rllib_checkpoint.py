"""Finds the checkpoints that plain RLlib and Tune wrote. RLlib is imported only to open one."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlrun.envs.interface import EnvShape
from rlrun.experiment.trial import Trial
from rlrun.import_paths import load_module
from rlrun.notices import UserError
from rlrun.rollout.lanes import Actor
from rlrun.runs.layout import checkpoint_folders

if TYPE_CHECKING:
    from rlrun.evaluation.rllib_checkpoint_files import Saved

CHECKPOINT_MARKS = (
    "rllib_checkpoint.json",
    "algorithm_state.*",
    "class_and_ctor_args.pkl",
    "*.tune_metadata",
)
TRIAL_MARKS = ("params.json", "params.pkl", *(f"checkpoint_*/{mark}" for mark in CHECKPOINT_MARKS))
SEED = "seed"


@dataclass(frozen=True, kw_only=True)
class RllibCheckpoint:
    path: Path
    trial: Trial
    """Its config holds only what building the env and playing episodes need."""
    group: Mapping[str, Any]
    """The params that it shares with its repeats over seeds."""
    saved: "Saved"

    def actor(self, shape: EnvShape, *, explore: bool) -> Actor:
        """Refuses an env whose spaces are not the checkpoint's."""
        from rlrun.evaluation.rllib_checkpoint_actor import CheckpointActor

        return CheckpointActor(self.saved, shape, explore=explore)


def is_rllib_checkpoint(path: Path) -> bool:
    """Whether this is a checkpoint, a trial folder or an experiment folder of plain RLlib or Tune."""
    return _has(path, CHECKPOINT_MARKS) or bool(_trial_folders(path))


def open_rllib_checkpoint(
    path: Path, *, env: str | None = None, imports: Sequence[str] = (), trial: str | None = None
) -> list[RllibCheckpoint]:
    """A checkpoint is itself, a trial its last one, and an experiment every trial's, or that of `trial`.

    Opening one runs the code in its pickles. Their modules are looked for in the working folder too.
    """
    path = path.resolve()
    if _has(path, CHECKPOINT_MARKS):
        found = {path.parent.name if path.name.startswith("checkpoint_") else path.name: path}
    else:
        found = {folder.name: _last_checkpoint(folder) for folder in _chosen(_trial_folders(path), trial)}
    if not found:
        raise UserError(f"{path} is no checkpoint, trial folder or experiment folder of RLlib.")
    search_path = [str(Path.cwd())]
    sys.path += [folder for folder in search_path if folder not in sys.path]
    for module in imports:
        load_module(module, search_path)
    from rlrun.evaluation.rllib_checkpoint_files import Saved

    opened = {name: Saved(folder, env=env, search_path=search_path) for name, folder in found.items()}
    settings = [saved.settings for saved in opened.values()]
    keys = dict.fromkeys(key for one in settings for key in one)
    varied = [key for key in keys if len({json.dumps(one.get(key)) for one in settings}) > 1]
    checkpoints = []
    for name, saved in opened.items():
        params = {key: saved.settings.get(key) for key in varied}
        config = {
            "env_config": saved.env_config,
            "model_config": {},
            "evaluation_config": {},
            "horizon": None,
        }
        described = Trial(
            id=name,
            experiment=path.name,
            run=saved.algorithm,
            env=saved.env,
            config=config | {"num_env_runners": 0, "num_envs_per_env_runner": 1},
            params=params,
            seed=saved.settings.get(SEED),
            imports=tuple(imports),
            search_path=search_path,
        )
        group = {key: value for key, value in params.items() if key != SEED}
        checkpoints.append(RllibCheckpoint(path=saved.path, trial=described, group=group, saved=saved))
    return checkpoints


def _has(folder: Path, marks: Sequence[str]) -> bool:
    return any(any(folder.glob(mark)) for mark in marks)


def _trial_folders(path: Path) -> list[Path]:
    if _has(path, TRIAL_MARKS):
        return [path]
    return sorted(folder for folder in path.glob("*/") if _has(folder, TRIAL_MARKS))


def _chosen(folders: list[Path], trial: str | None) -> list[Path]:
    if trial is None:
        return folders
    named = [folder for index, folder in enumerate(folders) if trial in (folder.name, str(index))]
    if not named:
        listed = "".join(f"\n  {index}: {folder.name}" for index, folder in enumerate(folders))
        raise UserError(f"For Tune's folders, --trial takes a trial folder's name or its index:{listed}")
    return named


def _last_checkpoint(trial_folder: Path) -> Path:
    if not (folders := checkpoint_folders(trial_folder)):
        raise UserError(
            f"The Tune trial {trial_folder} has no checkpoint. Name another trial, or train with "
            "CheckpointConfig(checkpoint_at_end=True)."
        )
    return folders[-1]
