"""Times rlrun alone on inputs of other shapes and sizes: `python -m benchmarks.scaling`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import rlrun
from benchmarks.speed.workloads import DQN_PRIORITIZED, PPO, experiment, grid
from rlrun.tuning.local_ray import local_ray

SHAPED = "benchmarks/scaling.py:Shaped"
Row = tuple[str, list[str]]


class Shaped(gymnasium.Env):
    """Costs almost nothing, unless it is told to keep a core busy for `seconds` a step."""

    def __init__(self, length: int = 200, nested: bool = False, seconds: float = 0.0) -> None:
        vector = spaces.Box(-1, 1, (8,), np.float32)
        self.observation_space = (
            spaces.Dict(a=vector, b=spaces.Discrete(5), c=spaces.MultiBinary(3)) if nested else vector
        )
        self.action_space, self._length, self._seconds = spaces.Discrete(4), length, seconds
        self._seen = self.observation_space.sample()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._left = self._length
        return self._seen, {}

    def step(self, action: Any) -> Any:
        until, self._left = time.perf_counter() + self._seconds, self._left - 1
        while time.perf_counter() < until:
            pass
        return self._seen, 1.0, self._left == 0, False, {}


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def rows(folder: Path) -> Iterator[Row]:
    folders = (folder / str(number) for number in count())

    def train(run: str, env: str, config: dict[str, Any], steps: int) -> Any:
        outcome = rlrun.train(experiment(run, env, config, steps), out=next(folders))
        assert outcome.run.status == "finished", outcome.run.trials[0].ledger.error
        return outcome.run

    def speed(env: str = SHAPED, steps: int = 61_440, run: str = "PPO", **config: Any) -> str:
        (trial,) = train(run, env, (PPO if run == "PPO" else DQN_PRIORITIZED) | config, steps).trials
        return f"{steps / trial.ledger.train_seconds:,.0f} steps/s"

    def command(*arguments: object) -> str:
        line = [sys.executable, "-m", "rlrun.cli", *map(str, arguments)]
        return f"{seconds_of(partial(subprocess.run, line, check=True, capture_output=True)):.1f} s"

    yield (
        "PPO on Acrobot with 1, 16, 256 sub-envs",
        [speed("Acrobot-v1", 30_720, num_envs_per_env_runner=n) for n in (1, 16, 256)],
    )
    yield "PPO, episodes of 1, 20, 10,000 steps", [speed(env_config={"length": n}) for n in (1, 20, 10_000)]
    yield "PPO, Box and Dict observations", [speed(env_config={"nested": nested}) for nested in (False, True)]
    slow = {"steps": 4096, "env_config": {"seconds": 0.001}}
    yield "PPO, 1 ms a step, with 0 and 2 workers", [speed(num_env_runners=n, **slow) for n in (0, 2)]
    replay = {"run": "DQN", "num_envs_per_env_runner": 32, "min_sample_timesteps_per_iteration": 10_000}
    yield (
        "prioritised DQN, filling 100,000 and 1,000,000 places",
        [
            speed(steps=n, replay_buffer_config={"prioritized": True, "capacity": n}, **replay)
            for n in (100_000, 1_000_000)
        ],
    )
    sweeps = []
    times = [
        seconds_of(lambda n=n: sweeps.append(train("PPO", SHAPED, PPO | grid(n), 2048))) for n in (10, 100)
    ]
    yield "a sweep of 10 and 100 one-iteration trials", [f"{seconds:.1f} s" for seconds in times]
    yield (
        "`report --html` on those",
        [command("report", run.path, "--html", run.path / "page.html") for run in sweeps],
    )
    one = train("PPO", SHAPED, PPO, 2048).path
    yield (
        "`evaluate`, 10, 1,000, 10,000 episodes of 200 steps",
        [command("evaluate", one, "--episodes", n) for n in (10, 1000, 10_000)],
    )
    yield (
        "`evaluate --explore`, the same",
        [command("evaluate", one, "--explore", "--episodes", n) for n in (10, 1000, 10_000)],
    )
    policy, seen = rlrun.load_policy(one), np.zeros(8, np.float32)
    yield (
        "`load_policy(...).act`",
        [f"{seconds_of(lambda: [policy.act(seen) for _ in range(20_000)]) * 50:.0f} µs"],
    )


def main() -> None:
    print("| input | result |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder, local_ray(cpus=2):
        for name, figures in rows(Path(folder)):
            print(f"| {name} | {'; '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
