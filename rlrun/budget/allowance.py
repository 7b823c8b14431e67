"""What a trial has left, and the allowances that it is handed out in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from rlrun.experiment.trial import Trial

UNLIMITED = 2**62


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """What each sub-env of one stepping loop may do in a round."""

    env_steps: Sequence[int]
    episode_starts: Sequence[int]
    last_start: Sequence[int] | None = None
    """For whole episodes: a sub-env starts none once it has taken this many steps."""

    @classmethod
    def unlimited(cls, sub_envs: int) -> "Allowance":
        return cls(env_steps=[UNLIMITED] * sub_envs, episode_starts=[UNLIMITED] * sub_envs)

    def part(self, sub_envs: slice) -> "Allowance":
        return Allowance(
            env_steps=self.env_steps[sub_envs],
            episode_starts=self.episode_starts[sub_envs],
            last_start=self.last_start and self.last_start[sub_envs],
        )


def deal(total: int, hands: int) -> list[int]:
    """Equal shares; the first hands get what does not divide."""
    each, rest = divmod(total, hands)
    return [each + 1] * rest + [each] * (hands - rest)


def allowance_for_round(
    wanted: Sequence[int],
    *,
    env_steps_left: int,
    starts_left: int,
    running: Sequence[bool],
    whole_episodes: bool,
) -> Allowance:
    """`wanted` steps for each sub-env, or as near to that as the limits let it come."""
    starts = deal(starts_left, len(wanted))
    steps = wanted
    able = [index for index, want in enumerate(wanted) if running[index] or (want and starts[index])]
    if whole_episodes or env_steps_left < sum(wanted) or not any(wanted[index] for index in able):
        # Steps go only where they can be spent, or the last of them would never be.
        total = env_steps_left if whole_episodes else min(env_steps_left, sum(wanted))
        shares = dict(zip(able, deal(total, len(able)), strict=True)) if able else {}
        steps = [shares.get(index, 0) for index in range(len(wanted))]
    return Allowance(env_steps=steps, episode_starts=starts, last_start=wanted if whole_episodes else None)


class Spent(Protocol):
    env_steps: int
    agent_steps: int
    episodes_started: int
    episodes: int
    trained_samples: int

    @property
    def all_env_steps(self) -> int: ...


class Limits:
    """The stops that end sampling at once. All others, and all in `iteration` mode, wait for a result."""

    def __init__(self, trial: Trial, step_cap: int | None) -> None:
        stop = trial.stop if trial.stop_mode == "exact" else {}
        self.env_steps = math.ceil(stop.get("timesteps_total", UNLIMITED))
        self.agent_steps = math.ceil(stop.get("agent_timesteps_total", UNLIMITED))
        self.episodes = math.ceil(stop.get("episodes_total", UNLIMITED))
        self.trained_samples = stop.get("trained_samples_total", UNLIMITED)
        self.seconds = stop.get("time_total_s", math.inf)
        self.all_env_steps = UNLIMITED if step_cap is None else step_cap

    def env_steps_left(self, spent: Spent, *, agents_per_step: int) -> int:
        agent_steps_left = self.agent_steps - spent.agent_steps
        return min(
            self.env_steps - spent.env_steps,
            self.all_env_steps - spent.all_env_steps,
            agent_steps_left // agents_per_step or min(agent_steps_left, 1),
        )

    def starts_left(self, spent: Spent) -> int:
        return self.episodes - spent.episodes_started

    def reached(self, spent: Spent, seconds: float) -> str | None:
        if spent.env_steps >= self.env_steps:
            return "timesteps_total"
        if spent.episodes >= self.episodes:
            return "episodes_total"
        if spent.agent_steps >= self.agent_steps:
            return "agent_timesteps_total"
        if spent.trained_samples >= self.trained_samples:
            return "trained_samples_total"
        if spent.all_env_steps >= self.all_env_steps:
            return "max_total_timesteps"
        return "time_total_s" if seconds >= self.seconds else None
