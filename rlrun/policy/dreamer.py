"""DreamerV3's module, made to act as other recurrent modules do."""

import warnings
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlrun.notices import UserError

# On import it builds a debugging env of its own, about which Gymnasium warns.
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from ray.rllib.algorithms.dreamerv3 import DreamerV3

__all__ = ["DreamerV3", "acting_class"]


def acting_class(module_class: Any, observations: spaces.Space[Any], actions: spaces.Space[Any]) -> Any:
    if not isinstance(actions, spaces.Discrete | spaces.Box):
        raise UserError(f"DreamerV3 needs Discrete or Box actions, and this env has {actions}.")
    shape = observations.shape or ()
    if len(shape) != 1 and (shape != (64, 64, 3) or observations.dtype != np.float32):
        raise UserError(
            f"DreamerV3 takes no image but one of 64 x 64 x 3 floats from -1 to 1, and this env has "
            f"{observations}. Resize and scale it with wrappers."
        )
    return type("ActingDreamer", (_Acting, module_class), {})


class _Acting:
    """Mixed into DreamerV3's module. It learns its first state, so the stored one only marks a start."""

    draws_when_greedy = True
    learns_from_stored_states = False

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
