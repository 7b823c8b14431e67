"""The rows of the result: what is compared with what, and the ratio to reach."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.speed.workloads import RLLIB, RLRUN, SB3, SBX


@dataclass(frozen=True)
class Target:
    title: str
    workload: str
    against: tuple[str, ...]
    """The fastest of these counts."""
    ratio: Literal["speed", "time", "share", "part"]
    """Times as fast, at least. At most: times as long; the share that is extra; the part of the whole run."""
    bound: float | None
    of: str = RLRUN
    figure: str | None = None
    """By default the workload's own."""

    def ratio_of(self, cost: float, other_cost: float) -> float:
        if self.ratio in ("time", "part"):
            return cost / other_cost
        speed = other_cost / cost
        return speed if self.ratio == "speed" else 1 - speed

    def is_met(self, ratio: float) -> bool:
        assert self.bound is not None
        return ratio >= self.bound if self.ratio == "speed" else ratio <= self.bound


TARGETS = (
    Target("PPO, CartPole", "ppo-cartpole", (SB3, SBX), "speed", 2),
    Target("PPO, CartPole", "ppo-cartpole", (RLLIB,), "speed", None),
    Target("PPO, Pendulum", "ppo-pendulum", (SB3, SBX), "speed", 2),
    Target("DQN, CartPole", "dqn", (SB3, SBX), "speed", 2),
    Target("DQN, CartPole", "dqn", (RLLIB,), "speed", None),
    Target("DQN, prioritised replay against uniform", "dqn", (RLRUN,), "time", 1.3, of="rlrun, prioritised"),
    Target("SAC, Pendulum, 64x64", "sac", (SB3,), "speed", 2),
    Target("SAC, Pendulum, 64x64", "sac", (SBX,), "speed", None),
    Target("SAC, Pendulum, 256x256", "sac-256", (SB3,), "speed", 1.2),
    Target("PPO, 84x84 images", "ppo-images", (SB3,), "speed", 1.2),
    Target("PPO with an LSTM", "ppo-lstm", (RLLIB,), "speed", 2),
    Target("R2D2", "r2d2", (RLLIB,), "speed", 2),
    Target("APPO", "appo", (RLLIB,), "speed", 2),
    Target("PPO, MPE, 3 policies", "mpe", (RLLIB,), "speed", 2),
    Target("`train`, 100,352 PPO steps, whole process", "ppo-cartpole", (SB3,), "speed", 1, figure="seconds"),
    Target("Launch to first env step", "launch", (RLLIB,), "time", 0.7),
    Target("Launch to first env step, 4 workers", "launch-workers", (RLLIB,), "time", 0.5),
    Target("`evaluate`, 2,000 episodes, whole process", "evaluate", (SB3,), "speed", 2),
    Target("Sweep of 16 short trials", "sweep", (RLLIB,), "speed", 4),
    Target("PBT, 4 DQN members", "pbt", (RLLIB,), "speed", 4),
    Target("PBT, time in exploits", "pbt-exploits", (RLRUN,), "part", 0.05, figure="exploit_seconds"),
    Target("PBT, all its time beyond no scheduler", "pbt-exploits", ("rlrun, no scheduler",), "share", 0.05),
    Target("`explain-stop`", "explain-stop", ("import ray.tune",), "time", 1 / 3),
    Target(
        "`explain-stop`, 1,000 trials against 1", "explain-stop", (RLRUN,), "time", 3, "rlrun, 1,000 trials"
    ),
    Target("`--help` against `explain-stop`", "explain-stop", (RLRUN,), "time", 1, "rlrun --help"),
)
