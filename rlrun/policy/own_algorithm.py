"""The RLlib config and the module of an algorithm that keeps its own loop. Neither needs Ray running."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.algorithms.dreamerv3 import DreamerV3
from ray.rllib.algorithms.dreamerv3.dreamerv3_rl_module import DreamerV3RLModule
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rlrun.import_paths import load_object
from rlrun.notices import UserError
from rlrun.policy.mapping import DEFAULT_POLICY

SETTINGS = "algorithm_settings"
"""The key of a trial's config under which the Algorithm's own settings are kept."""


def algorithm_class(run: str, search_path: Sequence[str]) -> Any:
    return DreamerV3 if run == "DreamerV3" else load_object(run, search_path)


def algorithm_config(run: str, settings: Mapping[str, Any], search_path: Sequence[str]) -> Any:
    """The class's default config with these settings. Those that an update would lose go by its methods."""
    config, settings = algorithm_class(run, search_path).get_default_config(), copy.deepcopy(dict(settings))
    if model := settings.pop("model_config", None):
        config.rl_module(model_config=model)
    if paths := settings.pop("rl_module_spec", None):
        classes = {key: load_object(path, search_path) for key, path in paths.items() if path}
        config.rl_module(rl_module_spec=RLModuleSpec(**classes))
    for key in ("learner_class", "learner_connector"):
        if path := settings.pop(key, None):
            config.learners(**{key: load_object(path, search_path)})
    if isinstance(settings.get("n_step"), list):
        settings["n_step"] = tuple(settings["n_step"])
    if "train_batch_size" in settings:
        # SAC's default for each learner would win over it.
        settings.setdefault("train_batch_size_per_learner", settings["train_batch_size"])
    return config.update_from_dict(settings)


def build_own_module(
    run: str,
    config: Mapping[str, Any],
    observation_space: spaces.Space[Any],
    action_space: spaces.Space[Any],
    search_path: Sequence[str],
) -> Any:
    spec = algorithm_config(run, config[SETTINGS], search_path).get_rl_module_spec(
        spaces={DEFAULT_POLICY: (observation_space, action_space)}, inference_only=False
    )
    if issubclass(spec.module_class, DreamerV3RLModule):
        _check_dreamer_spaces(observation_space, action_space)
        spec.module_class = type("ActingDreamer", (_Acting, spec.module_class), {})
    return spec.build()


def _check_dreamer_spaces(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
    if not isinstance(actions, spaces.Discrete | spaces.Box):
        raise UserError(f"DreamerV3 needs Discrete or Box actions, and this env has {actions}.")
    shape = observations.shape or ()
    if len(shape) != 1 and (shape != (64, 64, 3) or observations.dtype != np.float32):
        raise UserError(
            f"DreamerV3 takes no image but one of 64 x 64 x 3 floats from -1 to 1, and this env has "
            f"{observations}. Resize and scale it with wrappers."
        )


class _Acting:
    """Mixed into DreamerV3's module. It learns its first state, so the stored one only marks a start."""

    draws_when_greedy = True

    def get_initial_state(self) -> dict[str, Any]:
        state = super().get_initial_state()  # type: ignore[misc]
        zeros = {name: np.zeros(tensor.shape, np.float32) for name, tensor in state.items()}
        return {**zeros, "is_first": np.ones(1, np.float32)}

    def forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return _step(super().forward_inference, batch)  # type: ignore[misc]

    def forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return _step(super().forward_exploration, batch)  # type: ignore[misc]


def _step(forward: Any, batch: dict[str, Any]) -> dict[str, Any]:
    is_first = batch["state_in"]["is_first"]
    outputs = forward({**batch, "is_first": is_first[:, 0]})
    outputs["state_out"]["is_first"] = torch.zeros_like(is_first)
    return outputs
