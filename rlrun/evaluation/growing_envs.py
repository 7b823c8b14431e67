"""Sub-envs that are added while episodes run, for as long as another one pays."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import psutil
import torch

from rlrun.envs.interface import Start, Step, Turn
from rlrun.envs.sub_envs import SeparateEnvs
from rlrun.seeds import derive_seed

TICK_SECONDS = 0.003
"""Once stepping all sub-envs takes this long, the fixed cost of calling a network no longer matters."""
WATCHED_TICKS = 50


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


class GrowingEnvs(SeparateEnvs):
    """Has `count` places, of which only those that are built start episodes."""

    def __init__(self, build: Callable[[int], Any], first: SeparateEnvs, *, places: int) -> None:
        super().__init__(first.adapters)
        self.count, self._build = places, build
        self.draws_globally = False
        """Whether a step has used the process's random streams, which all sub-envs share."""
        self.ignores_seeds = False
        """Then its episodes may follow from its own state, and a second instance would only repeat them."""
        self._ticks = 0
        self._fastest_step = float("inf")

    @property
    def worth_having(self) -> int:
        """How many sub-envs would make the evaluation faster, and leave its result as it is."""
        if self._ticks < WATCHED_TICKS or self.draws_globally or self.ignores_seeds:
            return 1
        return min(self.count, int(TICK_SECONDS / max(self._fastest_step, 1e-7)))

    def grow(self) -> None:
        (adapter,) = self._build(len(self.adapters)).adapters
        self.adapters = [*self.adapters, adapter]
        self.instances = [*self.instances, adapter.env]

    def can_start(self, sub_env: int) -> bool:
        return sub_env < len(self.adapters)

    def start(self, starts: Mapping[int, Start]) -> Iterator[Turn]:
        for sub_env, start in starts.items():
            # Many envs ignore the seed that `reset` is given, and draw from these.
            seed = derive_seed(start.seed or 0, "process")
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            adapter, before = self.adapters[sub_env], None if self._ticks else _global_streams()
            turn = adapter.reset(start)
            if before is not None and isinstance(adapter.env, gymnasium.Env):
                self.ignores_seeds = adapter.env.np_random_seed != start.seed and before == _global_streams()
            yield turn

    def step(self, steps: Sequence[Step]) -> Iterator[Turn]:
        self._ticks += 1
        before = _global_streams() if self._ticks <= WATCHED_TICKS else None
        adapters, began = self.adapters, time.perf_counter()
        turns = [adapters[step.sub_env].step(step.acting) for step in steps]
        self._fastest_step = min(self._fastest_step, (time.perf_counter() - began) / len(steps))
        if before is not None and before != _global_streams():
            self.draws_globally = True
        return iter(turns)


def _global_streams() -> tuple[Any, ...]:
    _, key, *position = np.random.get_state()
    return random.getstate(), bytes(key), position, torch.get_rng_state().numpy().tobytes()  # type: ignore[arg-type]
