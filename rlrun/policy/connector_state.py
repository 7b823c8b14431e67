"""Connectors' state: as plain data, merged across workers, and frozen. It uses RLlib's private names."""

import io
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import msgpack
import numpy as np
import torch
import tree
from numpy.typing import NDArray
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter

from rlrun.notices import UserError

# Checkpoints hold these numbers.
ARRAY, SCALAR, TENSOR, TUPLE, SET, COUNTER = range(6)
CONTAINERS: dict[Any, int] = {tuple: TUPLE, set: SET, Counter: COUNTER}


def packed_state(pieces: Sequence[Any]) -> NDArray[np.uint8]:
    """MessagePack, which unlike a pickle runs no code when it is read."""
    return np.frombuffer(_pack([piece.get_state() for piece in pieces]), np.uint8).copy()


def load_state(pieces: Sequence[Any], packed: NDArray[np.uint8]) -> None:
    states = _unpack(packed.tobytes())
    if len(states) != len(pieces):
        raise UserError(
            f"The checkpoint has {len(states)} connector pieces, and your code makes {len(pieces)}."
        )
    for piece, state in zip(pieces, states, strict=True):
        if state:
            piece.set_state(state)
    _forget_news(pieces)


def take_news(pieces: Sequence[Any]) -> NDArray[np.uint8]:
    """A worker's state, for `merge_news`."""
    # RLlib's filter keeps how far the mean and the squares have moved, but merges these as if they were the
    # new observations' own, which drags the mean towards zero. So they are turned into those.
    for stats in _running_stats(pieces):
        if new := stats.num_pushes_delta:
            gap = stats.mean_delta_array * stats.num_pushes / new
            stats.mean_delta_array = stats.mean_array - stats.mean_delta_array + gap
            stats.sum_sq_diff_delta_array -= gap**2 * new * (stats.num_pushes - new) / stats.num_pushes
    news = packed_state(pieces)
    _forget_news(pieces)
    return news


def merge_news(pieces: Sequence[Any], news: Sequence[NDArray[np.uint8]]) -> bool:
    """Whether there was any state. A piece that cannot merge takes the first worker's."""
    by_piece = list(zip(*[_unpack(packed.tobytes()) for packed in news], strict=True))
    for piece, states in zip(pieces, by_piece, strict=True):
        if isinstance(piece, MeanStdFilter):
            # Given several agents at once, it insists that their observations have one shape.
            for agent in states[0]:
                _merge_filter(piece, agent, [state[agent] for state in states])
        elif states[0]:
            can_merge = type(piece).merge_states is not ConnectorV2.merge_states
            piece.set_state(piece.merge_states(list(states)) if can_merge else states[0])
    return any(states[0] for states in by_piece)


class Frozen:
    """Keeps pieces from learning: each call finds the state that they have now."""

    def __init__(self, pieces: Sequence[Any]) -> None:
        for piece in pieces:
            if isinstance(piece, MeanStdFilter):
                piece._update_stats = False
        others = [piece for piece in pieces if not isinstance(piece, MeanStdFilter)]
        self._states = [(piece, deepcopy(state)) for piece in others if (state := piece.get_state())]

    def restore(self) -> None:
        for piece, state in self._states:
            piece.set_state(deepcopy(state))


def _merge_filter(piece: Any, agent: Any, states: Sequence[Any]) -> None:
    piece.get_state()  # Makes its filters.
    for state in states:
        own = tree.flatten(piece._filters[agent].running_stats)
        for stats, news in zip(own, state["running_stats"], strict=True):
            stats.update(stats.from_state(news))


def _running_stats(pieces: Sequence[Any]) -> list[Any]:
    filters = [piece._filters or {} for piece in pieces if isinstance(piece, MeanStdFilter)]
    return tree.flatten([one.running_stats for by_agent in filters for one in by_agent.values()])


def _forget_news(pieces: Sequence[Any]) -> None:
    for stats in _running_stats(pieces):
        stats.num_pushes_delta = 0
        stats.mean_delta_array, stats.sum_sq_diff_delta_array = np.zeros(stats.shape), np.zeros(stats.shape)


def _pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_extend, strict_types=True)


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_read_extension, strict_map_key=False)


def _extend(value: Any) -> msgpack.ExtType:
    if code := CONTAINERS.get(type(value)):
        return msgpack.ExtType(code, _pack(dict(value) if code == COUNTER else list(value)))
    code = TENSOR if torch.is_tensor(value) else SCALAR if isinstance(value, np.generic) else ARRAY
    if code == ARRAY and not (isinstance(value, np.ndarray) and value.dtype != object):
        raise UserError(
            f"A connector's get_state gave the type {type(value).__name__}. Checkpoints are plain data: "
            "return numbers, text, arrays and tensors, in dicts, Counters, lists, tuples and sets."
        )
    np.save(file := io.BytesIO(), value.numpy(force=True) if code == TENSOR else value)
    return msgpack.ExtType(code, file.getvalue())


def _read_extension(code: int, data: bytes) -> Any:
    if code >= TUPLE:
        return list(CONTAINERS)[code - TUPLE](_unpack(data))
    array = np.load(io.BytesIO(data))
    return torch.from_numpy(array) if code == TENSOR else array[()] if code == SCALAR else array
