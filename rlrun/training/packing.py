"""Nested values with arrays in them as msgpack, in the layout in which RLlib records episodes. No pickle."""

from typing import Any

import msgpack
import numpy as np
import torch

from rlrun.notices import RunFailure

_PLAIN_TYPES: tuple[Any, ...] = (dict, list, bool, int, float, str)


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_encode, strict_types=True)


def unpack(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, object_hook=_decode, strict_map_key=False)


def _encode(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return {b"tensor": value.numpy(force=True)}
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.hasobject:
            return value.tolist()
        is_array = isinstance(value, np.ndarray)
        return {b"nd": is_array, b"type": value.dtype.str, b"shape": value.shape, b"data": value.tobytes()}
    if isinstance(value, tuple):
        return {b"tuple": list(value)}
    if isinstance(value, set):
        return {b"set": list(value)}
    for plain in _PLAIN_TYPES:
        if isinstance(value, plain) and type(value) is not plain:
            return plain(value)
    raise RunFailure(
        f"A checkpoint holds only numbers, text, arrays, and lists and dicts of them, not a "
        f"{type(value).__name__}. Convert it in your get_state()."
    )


def _decode(value: dict[Any, Any]) -> Any:
    if b"nd" in value:
        # RLlib pickles the envs' infos, which nothing here learns from.
        if value.get(b"kind"):
            return None
        array = np.frombuffer(value[b"data"], value[b"type"])
        return array.reshape(value[b"shape"]).copy() if value[b"nd"] else array[0]
    for key, kind in ((b"tuple", tuple), (b"set", set), (b"tensor", torch.from_numpy)):
        if key in value:
            return kind(value[key])
    return value
