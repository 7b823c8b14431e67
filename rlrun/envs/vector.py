"""A user's own vector env, whose sub-envs can only be stepped together."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from enum import Enum, auto
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from rlrun.envs.interface import SOLE_AGENT, EnvShape, Outcome, Start, Step, Turn
from rlrun.notices import RunFailure, UserError

_UNSTATED_MODE = (
    "{name} gave a reward in the step after an episode's end, which by Gymnasium's default only resets.\n"
    'If it resets within the last step, say so: metadata = {{"autoreset_mode": AutoresetMode.SAME_STEP}}.'
)


class Phase(Enum):
    FRESH = auto()
    """Reset, and not yet stepped."""
    BEGUN = auto()
    """In an episode, whether or not anybody asked for it."""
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
        self.seeds_each = _has_plain_envs(first)
        """Whether each episode of a wave is reset with its own seed, even without cases."""
        self.resets_at_once = _mode_of(first) is AutoresetMode.SAME_STEP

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
        self._drivers[instance].running.discard(slot)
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
        self._mode = _mode_of(env)
        self._phases = [Phase.BEGUN] * env.num_envs
        self.running: set[int] = set()
        """The sub-envs whose episodes count."""
        self._first: dict[int, tuple[Any, Any]] = {}
        self._was_reset = False
        self._tensor_device: Any = None
        idle_space = deepcopy(env.single_action_space)
        idle_space.seed(0)
        self._idle_action = idle_space.sample()

    def can_start(self, slot: int) -> bool:
        if not self.running:
            return True
        return not self._in_waves and (
            self._phases[slot] is Phase.FRESH or self._mode is AutoresetMode.DISABLED
        )

    def start(self, starts: Mapping[int, Start]) -> list[Turn]:
        stale = [slot for slot in starts if self._phases[slot] is not Phase.FRESH]
        if self._in_waves:
            self._start_wave(starts)
        elif stale and self.running:
            self._reset(stale)
        elif stale:
            self._reset(seed=None if self._was_reset else next(iter(starts.values())).seed)
        turns: list[Turn] = []
        for slot in starts:
            self._phases[slot] = Phase.BEGUN
            self.running.add(slot)
            observation, info = self._first[slot]
            turns.append((((SOLE_AGENT, observation, 0.0, False, False),), False, info))
        return turns

    def step(self, actions: Mapping[int, Any]) -> tuple[list[Turn], int]:
        """The turns of the sub-envs that were given an action, and how many others took a step."""
        env = self._env
        resetting = {slot for slot, phase in enumerate(self._phases) if phase is Phase.ENDED}
        if resetting and self._mode is AutoresetMode.DISABLED:
            self._reset(sorted(resetting))
            resetting = set()
        every_action = [actions.get(slot, self._idle_action) for slot in range(env.num_envs)]
        batch = concatenate(
            env.single_action_space, every_action, create_empty_array(env.single_action_space, env.num_envs)
        )
        observations, rewards, terminateds, truncateds, infos = self._to_numpy(
            env.step(self._like_observations(batch))
        )
        columns = (np.reshape(column, env.num_envs).tolist() for column in (rewards, terminateds, truncateds))
        turns: list[Turn] = []
        for slot, (reward, terminated, truncated) in enumerate(zip(*columns, strict=True)):
            over = bool(terminated or truncated)
            if slot in resetting and reward and "autoreset_mode" not in env.metadata:
                raise RunFailure(_UNSTATED_MODE.format(name=type(env).__name__))
            is_fresh = slot in resetting or (over and self._mode is AutoresetMode.SAME_STEP)
            self._phases[slot] = Phase.FRESH if is_fresh else Phase.ENDED if over else Phase.BEGUN
            if not is_fresh and slot not in actions:
                continue
            observation, info = _part(observations, slot), _info_part(infos, slot, env.num_envs)
            if is_fresh:
                self._first[slot] = (observation, info)
            if slot in actions:
                if over:
                    self.running.discard(slot)
                if is_fresh:
                    observation, info = self._final_observation(infos, slot), info.get("final_info") or info
                turns.append((((SOLE_AGENT, observation, reward, terminated, truncated),), over, info))
        return turns, env.num_envs - len(resetting) - len(actions)

    def _final_observation(self, infos: Mapping[str, Any], slot: int) -> Any:
        """From a batch like the observations, or from a list of single ones. None if the env keeps none."""
        finals = infos.get("final_obs", infos.get("final_observation"))
        return None if finals is None else self._to_numpy(_part(finals, slot))

    def _start_wave(self, starts: Mapping[int, Start]) -> None:
        wave = [starts.get(slot) for slot in range(self._env.num_envs)]
        if _has_plain_envs(self._env):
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
                f"{type(self._env).__name__} did not apply its cases. options['cases'] named "
                f"{[start and start.case for start in wave]}. Its reset must return those names in "
                f"info['cases'], not {echoed}."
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
        observations, infos = self._to_numpy(
            self._env.reset(seed=seed, options=None if options is None else dict(options))
        )
        self._was_reset = True
        for slot in range(count) if slots is None else slots:
            self._phases[slot] = Phase.FRESH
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


def _has_plain_envs(env: VectorEnv[Any, Any, Any]) -> bool:
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)


def _mode_of(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    inner = env.unwrapped
    if not isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        return AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    # Not from their metadata: they write it into a dict that all envs of a class share.
    mode = inner.autoreset_mode
    if isinstance(inner, AsyncVectorEnv) and not inner.shared_memory and mode is AutoresetMode.NEXT_STEP:
        raise UserError(
            "Without shared memory, Gymnasium's AsyncVectorEnv resets an ended sub-env again after `reset`, "
            "and so drops its seed and its case.\n"
            'Build it with shared_memory=True, or with autoreset_mode="SameStep".'
        )
    return AutoresetMode(mode)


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
