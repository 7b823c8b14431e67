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
    """Without `outcomes`, only observations and actions are read."""

    def __init__(self, files: list[Path], policy: Policy, *, outcomes: bool, atari: bool = False) -> None:
        self._policy, self._outcomes, self._atari = policy, outcomes, atari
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
            ends = "dones" if "dones" in steps and "terminateds" not in steps else "terminateds"
            columns["terminateds"] = np.array(steps[ends], bool)
            columns["rewards"] = np.array(steps["rewards"], np.float32)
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
        """The steps, with the observations that are not the next step's own after all the others."""
        following, count = under("new_", steps), len(steps["rewards"])
        is_next = np.arange(count) < count - 1
        for name, column in following.items():
            is_next[:-1] &= (column[:-1] == steps[name][1:]).all(axis=tuple(range(1, column.ndim)))
        self._next = np.where(is_next, np.arange(1, count + 1), count + (~is_next).cumsum() - 1)
        self._rewards, self._terminated = steps["rewards"], steps["terminateds"]
        setting = self._policy.config["clip_rewards"]
        if bound := self._atari if setting is None else setting:
            self._rewards = np.sign(self._rewards) if bound is True else self._rewards.clip(-bound, bound)
        return steps | {name: np.concatenate([steps[name], new[~is_next]]) for name, new in following.items()}


def _take(columns: Columns, rows: NDArray[Any]) -> Columns:
    return {name: column.take(rows, axis=0) for name, column in columns.items()}
