"""How many env steps each of a trial's limits takes, in both stop modes."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import pairwise

from rlrun.budget.cadence import Cadence, ceil_div
from rlrun.budget.sizes import Sizes
from rlrun.budget.span import UNKNOWN, Span
from rlrun.budget.terms import EnvView

STEP_KEYS = ("timesteps_total", "trained_samples_total")
LIMIT_KEYS = (*STEP_KEYS, "episodes_total", "agent_timesteps_total", "training_iteration", "time_total_s")


@dataclass(frozen=True, kw_only=True)
class StopPlan:
    key: str
    limit: float
    is_limit: bool = True
    """False for a target, which may be reached at any time or never."""
    steps: Span = UNKNOWN
    """What it takes to reach the limit and no more."""
    boundary_steps: Span = UNKNOWN
    """What it takes to end the iteration in which the limit is reached."""
    at_boundary: Span = UNKNOWN
    """The key's own count at that point, where Tune alone would stop."""

    @property
    def overshoot(self) -> int | None:
        reached = self.at_boundary.likely
        return None if reached is None else reached - math.ceil(self.limit)

    @property
    def excess(self) -> float:
        """The most by which Tune alone would pass the limit, as a fraction of it; infinite if unknown."""
        reached = self.at_boundary.likely or self.at_boundary.high
        excess = math.inf if reached is None else reached / max(math.ceil(self.limit), 1) - 1
        # A limit on episodes can be met to the episode while sub-envs are far into further ones.
        if self.steps.likely and self.boundary_steps.likely:
            return max(excess, self.boundary_steps.likely / self.steps.likely - 1)
        return excess


def plan_stop(key: str, limit: float, sizes: Sizes, env: EnvView) -> StopPlan:
    if key not in LIMIT_KEYS or key == "time_total_s":
        return StopPlan(key=key, limit=limit, is_limit=key in LIMIT_KEYS)
    if key == "trained_samples_total" and sizes.cadence.cycle != "offline":
        return StopPlan(key=key, limit=limit, is_limit=False)
    count = math.ceil(limit)
    if key == "episodes_total":
        return _episode_limit(count, sizes, env)
    if key == "training_iteration":
        steps = sizes.iteration.map(lambda size: count * size)
        return StopPlan(key=key, limit=count, steps=steps, boundary_steps=steps, at_boundary=Span.of(count))
    if key == "agent_timesteps_total" and not env.moves_one_agent:
        steps = Span(1, count)
        boundary = sizes.at_boundary(steps)
        return StopPlan(key=key, limit=count, steps=steps, boundary_steps=boundary, at_boundary=Span(count))
    boundary = sizes.at_boundary(Span.of(count))
    return StopPlan(key=key, limit=count, steps=Span.of(count), boundary_steps=boundary, at_boundary=boundary)


def episodes_in(env_steps: int, cadence: Cadence, length: float) -> int:
    """Episodes of this length that end within so many steps, taken in whole rounds and one short one."""
    rounds, rest = divmod(env_steps, cadence.round_steps)
    share, spare = divmod(cadence.round_steps, cadence.sub_envs)
    last_share, last_spare = divmod(rest, cadence.sub_envs)
    # What does not divide goes to the first sub-envs, so there are at most three kinds of them.
    edges = sorted({0, spare, last_spare, cadence.sub_envs})
    return sum(
        (end - first)
        * int((rounds * (share + (first < spare)) + last_share + (first < last_spare)) // length)
        for first, end in pairwise(edges)
    )


def _episode_limit(count: int, sizes: Sizes, env: EnvView) -> StopPlan:
    cadence, iteration = sizes.cadence, sizes.iteration
    shortest = env.longest if env.fixed and env.longest else 1
    steps = Span(count * shortest, env.longest and count * env.longest)
    # By the time the last episode ends, every other sub-env may be nearly through one more.
    boundary = sizes.at_boundary(
        Span(steps.low, env.longest and (count + cadence.sub_envs - 1) * env.longest)
    )
    most = iteration.high and count - 1 + min(iteration.high, iteration.high // shortest + cadence.sub_envs)
    reached = Span(count, most)
    if env.typical and not env.fixed:
        steps = replace(steps, about=round(count * env.typical))
    if iteration.exact and sizes.is_regular:
        if env.longest:
            latest, episodes = _first_boundary(count, cadence, iteration.low, env.longest)
            boundary = Span.of(latest) if env.fixed else replace(boundary, high=latest)
            first = episodes_in(iteration.low, cadence, env.longest)
            reached = Span.of(episodes) if env.fixed else replace(reached, low=max(count, first))
        if env.typical and not env.fixed:
            likely, episodes = _first_boundary(count, cadence, iteration.low, env.typical)
            boundary, reached = replace(boundary, about=likely), replace(reached, about=episodes)
    elif env.longest:
        reached = replace(reached, low=max(count, iteration.low // env.longest - cadence.sub_envs + 1))
    return StopPlan(
        key="episodes_total", limit=count, steps=steps, boundary_steps=boundary, at_boundary=reached
    )


def _first_boundary(episodes: int, cadence: Cadence, iteration: int, length: float) -> tuple[int, int]:
    """The steps and the episodes at the end of the first iteration that has seen this many episodes."""
    first = max(1, int(episodes * length // iteration))
    last = ceil_div(math.ceil((episodes + cadence.sub_envs) * length), iteration)
    further = bisect_left(
        range(last - first + 1), episodes, key=lambda n: episodes_in((first + n) * iteration, cadence, length)
    )
    steps = (first + further) * iteration
    return steps, episodes_in(steps, cadence, length)
