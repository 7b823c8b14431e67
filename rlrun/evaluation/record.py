"""Writes the episodes of an evaluation as Parquet, a row for each step, under RLlib's column names."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gymnasium import spaces

from rlrun.envs.interface import EnvShape, Turn
from rlrun.envs.spaces import leaves
from rlrun.notices import UserError
from rlrun.policy.actions import ActionCodec
from rlrun.policy.policy_set import shape_from_data, shape_to_data
from rlrun.rollout.lanes import Actor, Columns, Episode, Lane, Observer

BYTES_IN_A_FILE = 2**26
SHAPE_KEY = b"rlrun.env"


def prepare_recording(folder: Path) -> None:
    """Two recordings in one folder would be learned from as one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise UserError(f"--record needs a new or empty folder, and {folder} has files in it.")
    except OSError as error:
        raise UserError(f"--record cannot write in {folder}: {error.strerror}.") from None


def recorded_shape(file: Path) -> EnvShape | None:
    """The env's spaces, if rlrun wrote this file."""
    metadata = (file.suffix == ".parquet" and pq.read_schema(file).metadata) or {}
    return shape_from_data(json.loads(metadata[SHAPE_KEY])) if SHAPE_KEY in metadata else None


@dataclass
class _Steps:
    observations: list[list[Any]] = field(default_factory=list)
    actions: list[list[Any]] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class Recording:
    """An observer of the loop. Only whole episodes are written, and a file appears whole or not at all."""

    def __init__(self, folder: Path, shape: EnvShape, actor: Actor, *, also: Observer | None) -> None:
        if shape.multi_agent:
            raise UserError("--record needs an env with one agent: the offline algorithms have no more.")
        self._folder, self._also = folder, also
        self._metadata = {SHAPE_KEY: json.dumps(shape_to_data(replace(shape, kind="single-agent", width=1)))}
        ((self._observation_space, self._action_space),) = shape.spaces.values()
        self._observed, self._acted = leaves(self._observation_space), leaves(self._action_space)
        self._running: dict[int, _Steps] = {}
        self._tables: list[pa.Table] = []
        self._bytes = 0
        # The loop has forgotten an action by the time that it tells what came of it.
        self._act = actor.act
        actor.act = self._note_actions  # type: ignore[method-assign]

    def _note_actions(self, policy: str, lanes: Sequence[Lane], clock: int) -> tuple[Sequence[Any], Columns]:
        actions, columns = self._act(policy, lanes, clock)
        for lane, action in zip(lanes, actions, strict=True):
            self._running[lane.episode.sub_env].actions.append(_copied(action, self._acted))
        return actions, columns

    def __call__(self, episode: Episode, turn: Turn) -> None:
        if self._also is not None:
            self._also(episode, turn)
        _, observation, reward, _, _ = turn[0][0]
        if episode.length == 0:
            self._running[episode.sub_env] = _Steps()
        steps = self._running[episode.sub_env]
        steps.observations.append(_copied(observation, self._observed))
        steps.rewards.append(float(reward))
        if episode.ended_by is not None:
            self._tables.append(self._table(steps, terminated=episode.ended_by == "terminated"))
            self._bytes += self._tables[-1].nbytes
            if self._bytes >= BYTES_IN_A_FILE:
                self.flush()

    def flush(self) -> None:
        if self._tables:
            table = pa.concat_tables(self._tables).replace_schema_metadata(self._metadata)
            name = f"episodes-{uuid.uuid4().hex[:12]}.parquet"
            pq.write_table(table, self._folder / f".{name}", compression="zstd")
            (self._folder / f".{name}").rename(self._folder / name)
        self._tables, self._bytes = [], 0

    def _table(self, steps: _Steps, *, terminated: bool) -> pa.Table:
        count, space = len(steps.actions), self._action_space
        observations = _column(self._observation_space, _stacked(steps.observations, self._observed))
        actions, is_last = _stacked(steps.actions, self._acted), np.arange(count) == count - 1
        columns = {
            "eps_id": [uuid.uuid4().hex] * count,
            "t": np.arange(count),
            "obs": observations[:-1],
            "actions": _column(space, actions),
            "rewards": steps.rewards[1:],
            "new_obs": observations[1:],
            "terminateds": is_last & terminated,
            "truncateds": is_last & (not terminated),
        }
        if isinstance(space, spaces.Box) and space.is_bounded():
            # RLlib learns from `actions` as they stand, and scales what it has learned from [-1, 1].
            scaled = ActionCodec(space, normalize=True, clip=False).from_recorded(
                [actions[()]], normalized=False
            )
            columns["actions_for_env"] = columns["actions"]
            columns["actions"] = _column(space, {(): scaled["actions"].reshape(count, *space.shape)})
        return pa.table(columns)


def _copied(value: Any, parts: Sequence[tuple[Any, Any]]) -> list[Any]:
    """The env may write into the same arrays again."""
    return [np.array(reduce(getitem, path, value), leaf.dtype).reshape(leaf.shape) for path, leaf in parts]


def _stacked(rows: Sequence[Sequence[Any]], parts: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    return {path: np.array(values) for (path, _), values in zip(parts, zip(*rows, strict=True), strict=True)}


def _column(space: spaces.Space[Any], arrays: dict[Any, Any], path: tuple[Any, ...] = ()) -> pa.Array:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = dict(space.spaces if isinstance(space, spaces.Dict) else enumerate(space.spaces))
        fields = [_column(part, arrays, (*path, key)) for key, part in parts.items()]
        return pa.StructArray.from_arrays(fields, names=list(map(str, parts)))
    array = arrays[path]
    return pa.array(array) if array.ndim == 1 else pa.FixedShapeTensorArray.from_numpy_ndarray(array)
