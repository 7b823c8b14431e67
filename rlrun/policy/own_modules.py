"""Users' RLModules, those without a network too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import tree

from rlrun.import_paths import load_object
from rlrun.notices import UserError


def load_subclass(path: str, base: type, search_path: Sequence[str]) -> Any:
    found = load_object(path, search_path)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{path} must be a subclass of RLlib's {base.__name__}.")
    return found


@torch.no_grad()
def edited_by_values(module: Any, batch: dict[str, Any]) -> bool:
    """RLlib's PPO computes values on the very batch that it then learns from.

    Its action-masking example, which many modules copy, relies on the edits that this leaves in the batch.
    """
    before = tree.flatten_with_path(tree.map_structure(id, batch))
    module.compute_values(batch)
    return tree.flatten_with_path(tree.map_structure(id, batch)) != before


class Scripted(torch.nn.Module):
    """An RLModule that is no torch module, such as a random or rule-based opponent."""

    draws_when_greedy = True

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.rules, self.get_initial_state = module, module.get_initial_state

    def forward_inference(self, batch: dict[str, Any]) -> dict[str, Any]:
        return self._seeded(self.rules.forward_inference, batch)

    def forward_exploration(self, batch: dict[str, Any]) -> dict[str, Any]:
        return self._seeded(self.rules.forward_exploration, batch)

    def _seeded(self, forward: Any, batch: dict[str, Any]) -> dict[str, Any]:
        """Its draws follow from torch's, which the trial's or the episode's seed fixes."""
        seed, envs_stream = int(torch.randint(2**31, ())), np.random.get_state()
        np.random.seed(seed)
        self.rules.action_space.seed(seed)
        outputs = tree.map_structure(torch.as_tensor, forward(batch))
        np.random.set_state(envs_stream)
        return outputs
