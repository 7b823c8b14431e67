"""A user's own vector env, whose sub-envs can only be stepped together."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from enum import Enum, auto
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from rlrun.envs.interface import SOLE_AGENT, EnvShape, Outcome, Start, Step, Turn
from rlrun.notices import RunFailure


class Phase(Enum):
    FRESH = auto()
    """Reset, and not yet stepped."""
    RUNNING = auto()
    STRAY = auto()
    """In an episode that nobody asked for."""
    ENDED = auto()


class VectorEnvs:
    def __init__(self, instances: Sequence[VectorEnv[Any, Any, Any]], *, in_waves: bool) -> None:
        first = instances[0]
        spaces = {SOLE_AGENT: (first.single_observation_space, first.single_action_space)}
        self.shape = EnvShape(kind="vector", spaces=spaces, width=first.num_envs)
        self.count = first.num_envs * len(instances)
        self.instances: Sequence[Any] = instances
        self.surplus_steps = 0
        self._drivers = [_Driver(env, in_waves=in_waves) for env in instances]

    def can_start(self, sub_env: int) -> bool:
        instance, slot = divmod(sub_env, self.shape.width)
        return self._drivers[instance].can_start(slot)

    def start(self, starts: Mapping[int, Start]) -> Iterator[Turn]:
        for driver, part in self._by_instance(starts):
            yield from driver.start(part)

    def step(self, steps: Sequence[Step]) -> list[Turn]:
        turns = []
        for driver, actions in self._by_instance({step.sub_env: step.acting[0].action for step in steps}):
            more, surplus = driver.step(actions)
            turns += more
            self.surplus_steps += surplus
        return turns

    def cut(self, sub_env: int) -> Sequence[Outcome]:
        instance, slot = divmod(sub_env, self.shape.width)
        self._drivers[instance].phases[slot] = Phase.STRAY
        return ()

    def close(self) -> None:
        for env in self.instances:
            env.close()

    def _by_instance(self, items: Mapping[int, Any]) -> list[tuple["_Driver", dict[int, Any]]]:
        parts: dict[int, dict[int, Any]] = {}
        for sub_env, item in items.items():
            instance, slot = divmod(sub_env, self.shape.width)
            parts.setdefault(instance, {})[slot] = item
        return [(self._drivers[instance], part) for instance, part in parts.items()]


class _Driver:
    """Follows what each sub-env of one instance is doing, in any of Gymnasium's autoreset modes."""

    def __init__(self, env: VectorEnv[Any, Any, Any], *, in_waves: bool) -> None:
        self._env, self._in_waves = env, in_waves
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.phases = [Phase.STRAY] * env.num_envs
        self._first: dict[int, tuple[Any, Any]] = {}
        self._was_reset = False
        self._tensor_device: Any = None
        idle_space = deepcopy(env.single_action_space)
        idle_space.seed(0)
        self._idle_action = idle_space.sample()

    def can_start(self, slot: int) -> bool:
        if Phase.RUNNING not in self.phases:
            return True
        return not self._in_waves and (
            self.phases[slot] is Phase.FRESH or self._mode is AutoresetMode.DISABLED
        )

    def start(self, starts: Mapping[int, Start]) -> list[Turn]:
        stale = [slot for slot in starts if self.phases[slot] is not Phase.FRESH]
        if self._in_waves:
            self._start_wave(starts)
        elif stale and Phase.RUNNING in self.phases:
            self._reset(stale)
        elif stale:
            self._reset(seed=None if self._was_reset else next(iter(starts.values())).seed)
        turns: list[Turn] = []
        for slot in starts:
            self.phases[slot] = Phase.RUNNING
            observation, info = self._first[slot]
            turns.append((((SOLE_AGENT, observation, 0.0, False, False),), False, info))
        return turns

    def step(self, actions: Mapping[int, Any]) -> tuple[list[Turn], int]:
        """The turns of the sub-envs that were given an action, and how many others took a step."""
        env = self._env
        ended = [slot for slot, phase in enumerate(self.phases) if phase is Phase.ENDED]
        if ended and self._mode is AutoresetMode.DISABLED:
            self._reset(ended)
            ended = []
        every_action = [actions.get(slot, self._idle_action) for slot in range(env.num_envs)]
        batch = concatenate(
            env.single_action_space, every_action, create_empty_array(env.single_action_space, env.num_envs)
        )
        observations, rewards, terminateds, truncateds, infos = self._to_numpy(
            env.step(self._like_observations(batch))
        )
        turns: list[Turn] = []
        for slot in range(env.num_envs):
            observation, info = _part(observations, slot), _info_part(infos, slot, env.num_envs)
            terminated, truncated = bool(terminateds[slot]), bool(truncateds[slot])
            over = slot not in ended and (terminated or truncated)
            if slot in ended or (over and self._mode is AutoresetMode.SAME_STEP):
                self.phases[slot], self._first[slot] = Phase.FRESH, (observation, info)
                if over:
                    observation, info = info.get("final_obs"), info.get("final_info", info)
                    observation = self._to_numpy(observation)
            elif over:
                self.phases[slot] = Phase.ENDED
            elif slot not in actions:
                self.phases[slot] = Phase.STRAY
            if slot in actions:
                turns.append((((SOLE_AGENT, observation, rewards[slot], terminated, truncated),), over, info))
        return turns, env.num_envs - len(ended) - len(actions)

    def _start_wave(self, starts: Mapping[int, Start]) -> None:
        wave = [starts.get(slot) for slot in range(self._env.num_envs)]
        if isinstance(self._env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            seeds = [start and start.seed for start in wave]
            with_options = {
                slot: start.options for slot, start in starts.items() if start.options is not None
            }
            if not self._was_reset or not with_options:
                self._reset(seed=seeds)
            for slot in starts if with_options else ():
                self._reset([slot], seed=seeds, options=with_options.get(slot))
            return
        seed = next(iter(starts.values())).seed
        if all(start.case is None for start in starts.values()):
            self._reset(seed=seed)
            return
        cases = [
            start and {"name": start.case, "seed": start.seed, "options": deepcopy(start.options)}
            for start in wave
        ]
        echoed = self._reset(seed=seed, options={"cases": cases}).get("cases")
        if (
            echoed is None
            or len(echoed) != len(wave)
            or any(echoed[slot] != start.case for slot, start in starts.items())
        ):
            raise RunFailure(
                f"{type(self._env).__name__} did not apply its cases. It was reset with options['cases'] named "
                f"{[start and start.case for start in wave]}, and must return those names in info['cases'], not {echoed}."
            )

    def _reset(
        self,
        slots: Sequence[int] | None = None,
        *,
        seed: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> Mapping[str, Any]:
        count = self._env.num_envs
        if slots is not None:
            options = {**(options or {}), "reset_mask": np.isin(np.arange(count), slots)}
        observations, infos = self._to_numpy(self._env.reset(seed=seed, options=options and dict(options)))
        self._was_reset = True
        for slot in range(count) if slots is None else slots:
            self.phases[slot] = Phase.FRESH
            self._first[slot] = (_part(observations, slot), _info_part(infos, slot, count))
        return infos

    def _to_numpy(self, value: Any) -> Any:
        """Copies, since simulators write into the same buffers again."""
        if isinstance(value, Mapping):
            return {key: self._to_numpy(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return tuple(self._to_numpy(item) for item in value)
        if hasattr(value, "detach"):
            self._tensor_device = value.device
            value = value.detach().cpu().numpy()
        return value.copy() if isinstance(value, np.ndarray) else value

    def _like_observations(self, actions: Any) -> Any:
        """An env that gives tensors is given tensors."""
        if self._tensor_device is None:
            return actions
        import torch
        import tree

        return tree.map_structure(lambda leaf: torch.as_tensor(leaf, device=self._tensor_device), actions)


def _part(batch: Any, slot: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _part(item, slot) for key, item in batch.items()}
    return tuple(_part(item, slot) for item in batch) if isinstance(batch, tuple) else batch[slot]


def _info_part(infos: Mapping[str, Any], slot: int, count: int) -> dict[str, Any]:
    """One sub-env's info. Gymnasium marks which sub-envs have a key under `_key`."""
    info = {}
    for key, value in infos.items():
        if str(key).startswith("_") or (f"_{key}" in infos and not infos[f"_{key}"][slot]):
            continue
        if isinstance(value, Mapping):
            info[key] = _info_part(value, slot, count)
        elif isinstance(value, list | tuple) or np.ndim(value):
            info[key] = value[slot] if len(value) == count else value
        else:
            info[key] = value
    return info
