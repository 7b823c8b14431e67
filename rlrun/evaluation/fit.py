"""Whether trained policies can play an env."""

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
    for agent, (observation_space, action_space) in shape.spaces.items():
        for name in {policies.mapping(agent, episode) for episode in range(TRIAL_EPISODES)}:
            policy = policies.policies.get(name)
            if policy is None:
                raise UserError(f"{trial.id} has no policy {name}, which is to play {agent!r}.\n{_ADVICE}")
            expected = policy.observation_space
            if trial.config["env_to_module_connector"]:
                # The policy's space is what the connectors made of the env's.
                expected = policies.shape.spaces.get(agent, (expected,))[0]
            if layout(observation_space) != layout(expected):
                kind, given, learned = "observation", observation_space, expected
            elif action_space != policy.action_space:
                kind, given, learned = "action", action_space, policy.action_space
            else:
                continue
            whose = f" of {agent!r}" if shape.multi_agent else ""
            raise UserError(
                f"The {kind} space{whose} in {trial.env} does not match the checkpoint's.\n"
                f"env:        {given}\ncheckpoint: {learned}\n{_ADVICE}"
            )


def layout(space: spaces.Space[Any]) -> list[Any]:
    return [
        (path, (leaf.shape, leaf.dtype == "uint8") if isinstance(leaf, spaces.Box) else (leaf,))
        for path, leaf in leaves(space)
    ]
