"""Spaces as plain data, and as lists of their leaves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlrun.notices import UserError

Path = tuple[str | int, ...]
LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(space: spaces.Space[Any], path: Path = ()) -> list[tuple[Path, Any]]:
    """The simple spaces inside a space, with the way to each, in RLlib's order: keys sorted."""
    if isinstance(space, spaces.Dict):
        return [leaf for key in sorted(space.spaces) for leaf in leaves(space[key], (*path, key))]
    if isinstance(space, spaces.Tuple):
        return [leaf for index, part in enumerate(space.spaces) for leaf in leaves(part, (*path, index))]
    if not isinstance(space, LEAF_SPACES):
        raise UserError(
            f"The space {space} cannot be used. Spaces are Gymnasium's Box, Discrete, MultiDiscrete and "
            "MultiBinary, or Dicts and Tuples of them; a wrapper can convert others."
        )
    return [(path, space)]


def structure(space: spaces.Space[Any]) -> Any:
    """The space as nested dicts and tuples of simple spaces."""
    if isinstance(space, spaces.Dict):
        return {key: structure(part) for key, part in space.spaces.items()}
    return tuple(structure(part) for part in space.spaces) if isinstance(space, spaces.Tuple) else space


def space_to_data(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, space_to_data(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_to_data(part) for part in space.spaces]}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    assert isinstance(space, spaces.Box)
    bounds = {"low": _bound_to_data(space.low), "high": _bound_to_data(space.high)}
    return {"type": "Box", "shape": [int(size) for size in space.shape], "dtype": str(space.dtype), **bounds}


def space_from_data(data: Mapping[str, Any]) -> spaces.Space[Any]:
    match data["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_data(part)) for key, part in data["spaces"]])
        case "Tuple":
            return spaces.Tuple([space_from_data(part) for part in data["spaces"]])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
    dtype, shape = np.dtype(data["dtype"]), data["shape"]
    low, high = (
        np.resize(np.array(data[side], dtype=object).astype(dtype), shape) for side in ("low", "high")
    )
    return spaces.Box(low, high, tuple(shape), dtype.type)


def _bound_to_data(bound: np.ndarray) -> list[Any]:
    """One value where all are equal. Infinities are text, as JSON has none."""
    values = bound.ravel()[:1] if (bound == bound.flat[0]).all() else bound.ravel()
    return [value if np.isfinite(value) else str(value) for value in values.tolist()]
