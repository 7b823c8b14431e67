"""A policy with all its processing as one torch module, from the env's observations to its greedy actions.

Acting does this processing in numpy, which cannot be exported. The layout and the numbers are read from the
objects that do it there, and `export` checks each model against them.
"""

from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces

from rlrun.envs.spaces import Path, leaves
from rlrun.policy.filter import CLIP
from rlrun.policy.observations import ObservationEncoder, channels_last
from rlrun.policy.policy import Policy


class WholePolicy(torch.nn.Module):
    """`state` holds all of a recurrent policy's memory, its previous action too, and starts as zeros."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.network = policy, policy.module
        self.observed, self.acted = leaves(policy.observation_space), leaves(policy.action_space)
        self.initial_state = [np.asarray(part) for part in tree.flatten(policy.module.get_initial_state())]
        self.state_sizes = [policy.actions.size * policy.uses_previous_action]
        self.state_sizes += [part.size for part in self.initial_state]
        self.input_names = [_name("obs", path) for path, _ in self.observed]
        self.input_names += ["state"] * policy.recurrent + ["reward"] * policy.uses_previous_reward
        self.output_names = [_name("action", path) for path, _ in self.acted]
        self.output_names += ["next_state"] * policy.recurrent

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        policy, given = self.policy, dict(zip(self.input_names, tensors, strict=True))
        inputs, extra = {}, []
        if policy.recurrent:
            previous_action, *states = given["state"].split(self.state_sizes, dim=1)
            for name, state, initial in zip(policy.state.names, states, self.initial_state, strict=True):
                inputs[name] = state.reshape(-1, *initial.shape) + torch.tensor(initial)
            extra += [previous_action] * policy.uses_previous_action
            extra += [given["reward"][:, None]] if policy.uses_previous_reward else []
        inputs |= self._network_inputs({path: given[_name("obs", path)] for path, _ in self.observed}, extra)
        chosen = policy.choose(inputs, explore=False)
        picked = list(
            zip(policy.actions.leaves, map(chosen.__getitem__, policy.actions.group.names), strict=True)
        )
        outputs = [_for_env(actions, leaf) for leaf, actions in picked]
        if policy.recurrent:
            memory = [_flat(actions, leaf.space) for leaf, actions in picked] * policy.uses_previous_action
            for name, initial in zip(policy.state.names, self.initial_state, strict=True):
                memory.append((chosen[f"next_{name}"] - torch.tensor(initial)).flatten(1))
            outputs.append(torch.cat(memory, dim=1))
        return tuple(outputs)

    def _network_inputs(self, seen: dict[Path, torch.Tensor], extra: list[torch.Tensor]) -> dict[str, Any]:
        encoder, moments = self.policy.observations, self.policy.filter
        if not isinstance(encoder, ObservationEncoder):
            parts = [part.float() if part.is_floating_point() else part for part in seen.values()]
            return dict(zip(encoder.group.names, parts, strict=True))
        inputs = {
            name: channels_last(seen[path].float())
            for name, (path, _) in zip(encoder.image_names, encoder.images, strict=True)
        }
        pieces = [_flat(seen[path], leaf) for path, leaf in encoder.vectors]
        if moments is not None:
            features = (torch.cat(pieces, dim=1) - torch.tensor(moments.mean)) / torch.tensor(moments.scale)
            pieces = [features.float().clamp(-CLIP, CLIP)]
        pieces += extra
        if encoder.mask:
            allowed = (_rows(seen[encoder.mask[0]]).float() != 0).float()
            pieces.append(torch.maximum(allowed, 1 - allowed.amax(dim=1, keepdim=True)))
        return (
            inputs
            if encoder.vector_name is None
            else {**inputs, encoder.vector_name: torch.cat(pieces, dim=1)}
        )


def _name(root: str, path: Path) -> str:
    return ".".join(map(str, (root, *path)))


def _rows(batch: torch.Tensor) -> torch.Tensor:
    return batch[:, None] if batch.ndim == 1 else batch.flatten(1)


def _flat(batch: torch.Tensor, leaf: spaces.Space[Any]) -> torch.Tensor:
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return _rows(batch).float()
    sizes, starts = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec), np.ravel(leaf.start)
    values = np.concatenate([np.arange(size) + start for size, start in zip(sizes, starts, strict=True)])
    columns = torch.tensor(np.repeat(np.arange(len(sizes)), sizes))
    return (_rows(batch).long().index_select(1, columns) == torch.tensor(values)).float()


def _for_env(actions: torch.Tensor, leaf: Any) -> torch.Tensor:
    space = leaf.env_space
    if isinstance(space, spaces.Box):
        low, high = torch.tensor(leaf.low), torch.tensor(leaf.high)
        actions = low + (actions + 1.0) * (high - low) / 2.0 if leaf.scales else actions
        actions = torch.minimum(torch.maximum(actions, low), high) if leaf.clips else actions
        actions = actions if np.dtype(space.dtype).kind == "f" else actions.round()
    actions = actions.reshape(-1, *space.shape)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        actions = actions + torch.tensor(space.start)
    return actions.to(torch.from_numpy(np.empty(0, space.dtype)).dtype)
