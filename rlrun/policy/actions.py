"""Between the actions that a network picks and those that an env takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tree
from gymnasium import spaces
from numpy.typing import NDArray

from rlrun.envs.spaces import leaves, structure
from rlrun.notices import UserError
from rlrun.policy.groups import Group
from rlrun.policy.observations import flat

_ONE = np.ones(1, np.float32)  # numpy takes longer to add a Python number.


class ActionCodec:
    """With `normalize`, -1 and 1 are a bounded Box's bounds. With `clip` alone, actions are only clipped."""

    def __init__(self, space: spaces.Space[Any], *, normalize: bool, clip: bool) -> None:
        self.group = Group("actions", structure(space))
        self.leaves = [_Leaf(leaf, normalize=normalize, clip=clip) for _, leaf in leaves(space)]
        self.space = _as_space(self.group.nest_leaves([leaf.space for leaf in self.leaves]))
        """What the network picks from."""
        self.size = sum(spaces.flatdim(leaf.space) for leaf in self.leaves)

    def for_env(self, columns: Mapping[str, NDArray[Any]]) -> Sequence[Any]:
        if self.group.names == ["actions"]:
            return self.leaves[0].for_env(columns["actions"])
        parts = [
            leaf.for_env(columns[name]) for name, leaf in zip(self.group.names, self.leaves, strict=True)
        ]
        return [self.group.nest_leaves(action) for action in zip(*parts, strict=True)]

    def from_recorded(self, parts: Sequence[NDArray[Any]], *, normalized: bool) -> dict[str, NDArray[Any]]:
        """The columns that give these actions, leaf by leaf. If `normalized`, a network picked them."""
        triples = zip(self.group.names, self.leaves, parts, strict=True)
        return {name: leaf.from_recorded(part, normalized=normalized) for name, leaf, part in triples}

    def as_vectors(self, columns: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        """As a recurrent network is told its previous action."""
        pairs = zip(self.group.names, self.leaves, strict=True)
        return np.concatenate([flat(columns[name], leaf.space) for name, leaf in pairs], axis=1)


class _Leaf:
    def __init__(self, env_space: Any, *, normalize: bool, clip: bool) -> None:
        self.env_space = env_space
        self.space: spaces.Space[Any]
        if isinstance(env_space, spaces.Discrete):
            self.space = spaces.Discrete(int(env_space.n))
        elif isinstance(env_space, spaces.MultiDiscrete):
            self.space = spaces.MultiDiscrete(env_space.nvec.ravel())
        elif isinstance(env_space, spaces.MultiBinary):
            self.space = spaces.MultiDiscrete([2] * spaces.flatdim(env_space))
        else:
            self.low, self.high = (
                np.ravel(bound).astype(np.float32) for bound in (env_space.low, env_space.high)
            )
            self.space = spaces.Box(self.low, self.high)
            self.scales = normalize and env_space.is_bounded()
            self._half_width = (self.high - self.low) / 2 if self.scales else None
            self._rounds = env_space.dtype.kind != "f"
            self.clips = self.scales or clip or normalize

    def for_env(self, actions: NDArray[Any]) -> Sequence[Any]:
        space = self.env_space
        if isinstance(space, spaces.Discrete):
            return (actions + space.start if space.start else actions).tolist()
        if isinstance(space, spaces.Box):
            if self.scales:
                actions = self.low + (actions + _ONE) * self._half_width
            if self.clips:
                actions = np.minimum(np.maximum(actions, self.low), self.high)
            if self._rounds:
                actions = actions.round()
        # A copy, as the env may write into its action.
        actions = actions.reshape(len(actions), *space.shape).astype(space.dtype)
        return list(actions + space.start if isinstance(space, spaces.MultiDiscrete) else actions)

    def from_recorded(self, actions: NDArray[Any], *, normalized: bool) -> NDArray[Any]:
        space: Any = self.space
        actions = actions.reshape(len(actions), *space.shape)
        if not isinstance(space, spaces.Box):
            first = np.ravel(0 if normalized else getattr(self.env_space, "start", 0))
            indices = (actions - first).astype(np.int64)
            sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
            if ((indices != actions - first) | (indices < 0) | (indices >= sizes)).any():
                raise UserError(f"it has an action outside the env's space, {self.env_space}.")
            return indices
        if self.scales and not normalized:
            actions = 2.0 * (actions - self.low) / np.maximum(self.high - self.low, 1e-30) - 1.0
        return (actions.clip(-1.0, 1.0) if self.scales else actions).astype(np.float32)


def _as_space(nested: Any) -> spaces.Space[Any]:
    if not tree.is_nested(nested):
        return nested
    if isinstance(nested, dict):
        return spaces.Dict({key: _as_space(part) for key, part in nested.items()})
    return spaces.Tuple([_as_space(part) for part in nested])
