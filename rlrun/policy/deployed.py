"""A trained policy for use outside rlrun: one observation in, one action out."""

from collections.abc import Hashable
from typing import Any

from gymnasium import Space

from rlrun.envs.interface import Start
from rlrun.notices import RunFailure
from rlrun.policy.policy_set import PolicySet
from rlrun.rollout.lanes import Episode, Lane


class DeployedPolicy:
    """Takes observations as the wrapped env gives them, and gives actions as it takes them.

    It follows one episode at a time. Its filters stay as training left them.
    """

    def __init__(self, policies: PolicySet, *, explore: bool, clock: int) -> None:
        self._policies, self._explore, self._clock = policies, explore, clock
        self._episode = Episode(0, Start(id=0))

    @property
    def agents(self) -> list[Hashable]:
        return list(self._policies.shape.spaces)

    def observation_space(self, agent: Hashable = None) -> Space[Any]:
        return self._policies.shape.spaces[self._named(agent)][0]

    def action_space(self, agent: Hashable = None) -> Space[Any]:
        return self._policies.shape.spaces[self._named(agent)][1]

    def reset(self) -> None:
        """Begins a new episode: a recurrent policy forgets the last."""
        self._episode = Episode(0, Start(id=self._episode.start.id + 1))

    def act(self, observation: Any, *, reward: float | None = None, agent: Hashable = None) -> Any:
        """`reward` is what the agent got since it last acted. Only `lstm_use_prev_reward` needs it."""
        agent, episode = self._named(agent), self._episode
        if agent not in episode.lanes:
            name = self._policies.mapping(agent, episode.start.id)
            episode.lanes[agent] = Lane(len(episode.lanes), agent, name, episode, None)
        lane = episode.lanes[agent]
        policy = self._policies.policies[lane.policy]
        if reward is None and lane.steps and policy.uses_previous_reward:
            raise ValueError("This policy is told its last reward: call act(observation, reward=reward).")
        lane.observation, lane.reward = observation, float(reward or 0.0) if lane.steps else 0.0
        try:
            (action,), _ = policy.act([lane], explore=self._explore, observe=False, clock=self._clock)
        except RunFailure as error:
            raise ValueError(str(error)) from None
        lane.steps += 1
        return action

    def _named(self, agent: Hashable) -> Hashable:
        if agent is not None:
            return agent
        if len(self.agents) > 1:
            raise ValueError(f"Say which agent this is, with agent=. They are {self.agents}.")
        return self.agents[0]
