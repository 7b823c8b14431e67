"""Recorded steps in memory, as a policy's network has them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rlrun.envs.spaces import leaves
from rlrun.notices import RunFailure, UserError
from rlrun.policy.observations import gather
from rlrun.policy.policy import Policy
from rlrun.rollout.fragment import join_columns, prefixed, under
from rlrun.rollout.lanes import Columns
from rlrun.training.offline.formats import NETWORK_UNITS, Steps, read_steps


class DataSet:
    """Without `outcomes`, only observations and actions are read.

    A run is a stretch of steps in which each leads to the next. Only its last step stores what it led to.
    """

    def __init__(self, files: list[Path], policy: Policy, *, outcomes: bool, atari: bool = False) -> None:
        self._policy, self._outcomes, self._atari = policy, outcomes, atari
        self._episode_numbers: dict[Any, int] = {}
        parts = [part for file in files for part in self._read(file)]
        if not parts:
            raise UserError(f"There are no steps in {', '.join(policy.config['input'])}.")
        steps = join_columns(parts)
        del parts
        names = policy.observations.group.names
        if outcomes:
            steps = self._link(steps)
        self._observations = {name: steps[name] for name in names}
        self._actions = {name: steps[name] for name in policy.actions.group.names}
        self._length = len(next(iter(self._actions.values())))
        if policy.filter is not None:
            assert policy.observations.vector_name is not None
            features = self._observations[policy.observations.vector_name][:, : policy.observations.features]
            policy.filter.observe(features[: self._length])
            features[:] = policy.filter.apply(features)

    def __len__(self) -> int:
        return self._length

    def decisions(self, rows: NDArray[Any]) -> Columns:
        return _take(self._observations, rows) | _take(self._actions, rows)

    def transitions(self, rows: NDArray[Any]) -> Columns:
        return {
            **self.decisions(rows),
            **prefixed("new_", _take(self._observations, self._next[rows])),
            "rewards": self._rewards[rows],
            "terminateds": self._terminated[rows],
        }

    def returns(self, rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], Columns]:
        """Each row's return up to its run's end, the weight of the value there, and the observation there."""
        ends = self._ends[rows]
        weights = self._policy.config["gamma"] ** (ends - rows + 1) * ~self._terminated[ends]
        return self._returns[rows], weights, _take(self._observations, self._next[ends])

    def _read(self, file: Path) -> Iterator[Columns]:
        try:
            for steps in read_steps(file, self._policy.observation_space, self._policy.action_space):
                if len(steps["obs"]):
                    yield self._encode(steps)
        except KeyError as error:
            raise UserError(f"Cannot learn from {file}: it has no column {error}.") from None
        except (UserError, RunFailure) as error:
            problem = str(error).replace("The env returned an observation", "it has a value")
            raise UserError(f"Cannot learn from {file}: {problem}") from None
        except (OSError, ValueError, TypeError, AttributeError, RuntimeError, pa.ArrowException) as error:
            raise UserError(
                f"Cannot learn from {file}: it is damaged, or in no known format ({error})."
            ) from None

    def _encode(self, steps: Steps) -> Columns:
        policy, count = self._policy, len(steps["obs"])
        columns = policy.observations.encode(steps["obs"]) | self._network_actions(steps)
        if self._outcomes:
            columns |= prefixed("new_", policy.observations.encode(steps["new_obs"]))
            numbers = self._episode_numbers
            columns |= {
                "rewards": np.array(steps["rewards"], np.float32),
                "terminateds": np.array(
                    steps["terminateds" if "dones" not in steps or "terminateds" in steps else "dones"], bool
                ),
                "eps_id": np.array(
                    [numbers.setdefault(id_, len(numbers)) for id_ in steps.get("eps_id", [None] * count)]
                ),
                "t": np.array(steps.get("t", [0] * count), np.int64),
            }
            if not np.isfinite(columns["rewards"]).all():
                raise UserError("it has a reward that is NaN or infinite.")
        if any(len(column) != count for column in columns.values()):
            raise UserError("its columns differ in length.")
        return columns

    def _network_actions(self, steps: Steps) -> Columns:
        policy, normalized = self._policy, self._policy.config["actions_in_input_normalized"]
        if "actions_for_env" in steps:
            actions, normalized = steps["actions_for_env"], False
        else:
            actions, normalized = (
                steps["actions"],
                NETWORK_UNITS in steps if normalized is None else normalized,
            )
        parts = [gather(actions, path, leaf, np.float32) for path, leaf in leaves(policy.action_space)]
        return policy.actions.from_recorded(parts, normalized=normalized)

    def _link(self, steps: Columns) -> Columns:
        """Sorts the steps into runs. Returns them with each run's last observation after all the others."""
        config = self._policy.config
        order = np.lexsort((steps["t"], steps["eps_id"]))
        for name in list(steps):
            steps[name] = steps[name][order]
        following = under("new_", steps)
        goes_on = ~steps["terminateds"][:-1] & (steps["eps_id"][1:] == steps["eps_id"][:-1])
        for name, column in following.items():
            goes_on &= (column[:-1] == steps[name][1:]).all(axis=tuple(range(1, column.ndim)))
        last_rows = np.flatnonzero(np.append(~goes_on, True))
        self._next = np.arange(1, len(order) + 1)
        self._next[last_rows] = len(order) + np.arange(len(last_rows))
        self._ends = np.repeat(last_rows, np.diff(last_rows, prepend=-1))
        self._rewards, self._terminated = steps["rewards"], steps["terminateds"]
        if bound := self._atari if config["clip_rewards"] is None else config["clip_rewards"]:
            self._rewards = np.sign(self._rewards) if bound is True else self._rewards.clip(-bound, bound)
        returns = self._rewards.tolist()
        for row in np.flatnonzero(goes_on)[::-1].tolist():
            returns[row] += config["gamma"] * returns[row + 1]
        self._returns = np.array(returns, np.float32)
        return steps | {
            name: np.concatenate([steps[name], column[last_rows]]) for name, column in following.items()
        }


def _take(columns: Columns, rows: NDArray[Any]) -> Columns:
    return {name: column.take(rows, axis=0) for name, column in columns.items()}
