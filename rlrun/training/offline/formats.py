"""Reads the files in which RLlib and rlrun record steps. No code in them is ever run."""

import base64
import io
import json
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import lz4.frame
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tree
from gymnasium import spaces

from rlrun.notices import UserError
from rlrun.training.packing import unpack

Steps = dict[str, Sequence[Any]]
"""A value for each step, under RLlib's column names."""

NETWORK_UNITS = "weights_seq_no"
"""RLlib's env runners add this column, and record actions as the network picked them."""
SCALARS = ("rewards", "terminateds", "dones", NETWORK_UNITS)
NESTED = ("obs", "new_obs", "actions", "actions_for_env")


def read_steps(
    file: Path, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
) -> Iterator[Steps]:
    if file.suffix != ".parquet":
        yield from _sample_batches(file)
        return
    with pq.ParquetFile(file) as parquet:
        names = [name for name in parquet.schema_arrow.names if name in (*SCALARS, *NESTED, "item")]
        table = parquet.read(names, use_threads=False)
    if "item" in names:
        yield from (_episode(unpack(item)) for item in table["item"].to_pylist())
    elif len(table):
        kinds = dict(zip(NESTED, [observation_space] * 2 + [action_space] * 2, strict=True))
        yield {name: _values(table[name].combine_chunks(), kinds.get(name), name) for name in names}


def _values(column: Any, space: spaces.Space[Any] | None, name: str) -> Any:
    rows = len(column)
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    if space is not None and (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return [_decompressed(text) for text in column.to_pylist()]
    if isinstance(space, spaces.Dict):
        parts = [_values(column.field(key), part, name) for key, part in space.spaces.items()]
        return [dict(zip(space.spaces, row, strict=True)) for row in zip(*parts, strict=True)]
    if isinstance(space, spaces.Tuple):
        pairs = zip(column.flatten(), space.spaces, strict=True)
        return list(zip(*(_values(field, part, name) for field, part in pairs), strict=True))
    while not column.null_count and hasattr(column.type, "value_type") and hasattr(column, "flatten"):
        column = column.flatten()
    if column.null_count:
        raise UserError(f"its column {name} has gaps.")
    values = column.to_numpy(zero_copy_only=False)
    return values.reshape(rows) if space is None else values.reshape(rows, -1)


def _episode(state: dict[str, Any]) -> Steps:
    observations, actions, rewards = (
        (_by_row(buffer["data"]) if buffer["finalized"] else buffer["data"])[buffer["lookback"] :]
        for buffer in (state[name] for name in ("observations", "actions", "rewards"))
    )
    is_last = np.arange(len(rewards)) == len(rewards) - 1
    return {
        "obs": observations[:-1],
        "new_obs": observations[1:],
        "actions": actions,
        "rewards": rewards,
        "terminateds": is_last & bool(state["is_terminated"]),
        NETWORK_UNITS: (),
    }


def _by_row(nested: Any) -> Any:
    if not tree.is_nested(nested):
        return nested
    return [tree.unflatten_as(nested, row) for row in zip(*tree.flatten(nested), strict=True)]


def _sample_batches(file: Path) -> Iterator[Steps]:
    """The JSON of RLlib's old API stack: a batch on each line."""
    with file.open(encoding="utf-8-sig") as lines:
        for line in filter(str.strip, lines):
            batch = json.loads(line)
            if "policy_batches" in batch:
                if len(batch["policy_batches"]) != 1:
                    raise UserError("it holds the steps of several policies.")
                (batch,) = batch["policy_batches"].values()
            yield {
                name: _by_row(_decompressed(values)) if isinstance(values, str) else values
                for name, values in batch.items()
                if name in SCALARS + NESTED
            }


def _decompressed(text: str) -> Any:
    return _ArrayUnpickler(io.BytesIO(lz4.frame.decompress(base64.b64decode(text)))).load()


class _ArrayUnpickler(pickle.Unpickler):
    """RLlib pickles the observations that it compresses."""

    _NUMPY = ("ndarray", "dtype", "_reconstruct", "_frombuffer", "scalar")

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        is_array = (
            module in ("numpy", "numpy._core.multiarray", "numpy._core.numeric") and name in self._NUMPY
        )
        if not is_array and (module, name) != ("collections", "OrderedDict"):
            raise UserError(f"it holds a pickled {module}.{name}, and only arrays are read.")
        return super().find_class(module, name)
