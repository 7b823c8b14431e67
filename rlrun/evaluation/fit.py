"""Whether trained policies can play an env."""

from collections.abc import Hashable
from typing import Any

from gymnasium import spaces

from rlrun.envs.interface import EnvShape
from rlrun.envs.spaces import leaves
from rlrun.notices import UserError
from rlrun.policy.mapping import TRIAL_EPISODES
from rlrun.policy.policy_set import PolicySet

_ADVICE = "Evaluate it with the env, env_config and wrappers that it was trained with."


def check_fit(policies: PolicySet, shape: EnvShape) -> None:
    """Observations may have other bounds. Actions may not, as they are scaled to those of training."""
    trial = policies.trial
    if shape.multi_agent != policies.shape.multi_agent:
        raise UserError(
            f"{trial.id} was trained on a {policies.shape.kind} env, and {trial.env} is a {shape.kind} one.\n"
            + _ADVICE
        )
    trained = {
        name: pair for agent, pair in policies.shape.spaces.items() for name in _players(policies, agent)
    }
    for agent, (observation_space, action_space) in shape.spaces.items():
        for name in _players(policies, agent):
            if name not in trained:
                raise UserError(f"{trial.id} has no trained policy {name}, to play {agent!r}.\n{_ADVICE}")
            observed, acted = policies.shape.spaces.get(agent, trained[name])
            if layout(observation_space) != layout(observed):
                kind, given, learned = "observation", observation_space, observed
            elif action_space != acted:
                kind, given, learned = "action", action_space, acted
            else:
                continue
            whose = f" of {agent!r}" if shape.multi_agent else ""
            raise UserError(
                f"The {kind} space{whose} in {trial.env} does not match the checkpoint's.\n"
                f"env:        {given}\ncheckpoint: {learned}\n{_ADVICE}"
            )


def _players(policies: PolicySet, agent: Hashable) -> set[str]:
    return {policies.mapping(agent, episode) for episode in range(TRIAL_EPISODES)}


def layout(space: spaces.Space[Any]) -> list[Any]:
    return [
        (path, (leaf.shape, leaf.dtype == "uint8") if isinstance(leaf, spaces.Box) else (leaf,))
        for path, leaf in leaves(space)
    ]
