"""Measures an env under random actions."""

import time
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces

from rlrun.envs.interface import Kind, Start, SubEnvs
from rlrun.envs.spaces import leaves
from rlrun.envs.sub_envs import open_envs
from rlrun.experiment.trial import Trial
from rlrun.notices import RunFailure, UserError, failure_text

ENOUGH_EPISODES = 200


@dataclass(frozen=True, kw_only=True)
class Probe:
    env_steps: int
    episodes: int
    mean_episode_length: float | None
    """None if no episode ended in the time."""
    seconds_per_step: float
    observation_bytes: int
    kind: Kind
    agents: int
    width: int
    """The sub-envs of a user's vector env, else 1."""


def probe_env(trial: Trial, *, seconds: float) -> Probe:
    try:
        envs = open_envs(trial, [(0, 0)], in_waves=True)
        try:
            return _measure(envs, trial, seconds)
        finally:
            envs.close()
    except UserError:
        raise
    except Exception as error:
        raise RunFailure(failure_text(error)) from error


def _measure(envs: SubEnvs, trial: Trial, seconds: float) -> Probe:
    shape = envs.shape
    for index, (_, action_space) in enumerate(shape.spaces.values()):
        action_space.seed(index)

    def random_move(agent: Any, observation: Any) -> Any:
        space = shape.spaces[agent][1]
        mask = observation.get(trial.config["action_mask_key"]) if isinstance(observation, dict) else None
        masked = mask is not None and isinstance(space, spaces.Discrete)
        action = space.sample(mask=np.asarray(mask, dtype=np.int8)) if masked else space.sample()
        return SimpleNamespace(agent=agent, action=action)

    lengths: list[int] = []
    steps, length, turn = 0, 0, None
    began = time.monotonic()
    while len(lengths) < ENOUGH_EPISODES and (not steps or time.monotonic() - began < seconds):
        if turn is None:
            (turn,) = envs.start({0: Start(id=len(lengths), seed=len(lengths))})
        moves = [
            random_move(agent, seen)
            for agent, seen, _, *ends in turn[0]
            if seen is not None and not any(ends)
        ]
        (turn,) = envs.step([SimpleNamespace(sub_env=0, acting=moves)])
        steps, length = steps + 1, length + 1
        if turn[1] or length == trial.config["horizon"]:
            if not turn[1]:
                envs.cut(0)
            lengths.append(length)
            length, turn = 0, None
    return Probe(
        env_steps=steps + envs.surplus_steps,
        episodes=len(lengths),
        mean_episode_length=sum(lengths) / len(lengths) if lengths else None,
        seconds_per_step=(time.monotonic() - began) / (steps + envs.surplus_steps),
        observation_bytes=max(_stored_bytes(space) for space, _ in shape.spaces.values()),
        kind=shape.kind,
        agents=len(shape.spaces),
        width=shape.width,
    )


def _stored_bytes(space: spaces.Space[Any]) -> int:
    return sum(spaces.flatdim(leaf) * (1 if leaf.dtype == np.uint8 else 4) for _, leaf in leaves(space))
