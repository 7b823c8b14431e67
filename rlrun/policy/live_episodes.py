"""RLlib's episode objects, kept in step with the stepping loop's."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rlrun.envs.interface import SOLE_AGENT, EnvShape, Outcome, Start, Turn
from rlrun.rollout.lanes import Episode, Lane


class JointEpisode(MultiAgentEpisode):
    def get_agents_that_stepped(self) -> Any:
        """In a fixed order. That of RLlib's set differs between processes, and random draws with it."""
        return dict.fromkeys(sorted(super().get_agents_that_stepped(), key=str)).keys()


class LiveEpisode:
    """`rllib` is never cut into chunks, so connectors and callbacks see all of the episode so far."""

    def __init__(self, shape: EnvShape, start: Start, policy_for: Callable[[Hashable, Any], str]) -> None:
        self.moves: dict[Hashable, tuple[Any, dict[str, Any]]] = {}
        """The action and the model's other outputs, for each agent that has acted since the last turn."""
        self._open: dict[Hashable, Lane] = {}
        self._last_seen: dict[Hashable, Any] = {}
        self._multi_agent = shape.multi_agent
        observation_spaces, action_spaces = (
            {agent: pair[side] for agent, pair in shape.spaces.items()} for side in (0, 1)
        )
        self.rllib: Any = (
            JointEpisode(
                str(start.id),
                observation_space=observation_spaces,
                action_space=action_spaces,
                agent_to_module_mapping_fn=policy_for,
            )
            if shape.multi_agent
            else SingleAgentEpisode(
                str(start.id),
                observation_space=observation_spaces[SOLE_AGENT],
                action_space=action_spaces[SOLE_AGENT],
            )
        )

    def add(self, episode: Episode, turn: Turn) -> dict[Hashable, Lane]:
        """Returns the lanes that got an observation. It is copied: envs reuse arrays, and pieces edit."""
        outcomes, _, info = turn
        lanes = self._open | episode.lanes
        if self._multi_agent:
            self._add_joint(episode, [outcome for outcome in outcomes if outcome[0] in lanes], info)
            lanes = {agent: lanes[agent] for agent in self.rllib.get_agents_that_stepped()}
        elif episode.length == 0:
            self.rllib.add_env_reset(deepcopy(outcomes[0][1]), dict(info))
        else:
            (_, observation, reward, terminated, _), (action, outputs) = outcomes[0], self.moves[SOLE_AGENT]
            self.rllib.add_env_step(
                deepcopy(observation),
                action,
                reward,
                dict(info),
                terminated=bool(terminated),
                truncated=episode.ended_by is not None and not terminated,
                extra_model_outputs=outputs,
            )
        self.moves, self._open = {}, dict(episode.lanes)
        return lanes

    def of_agent(self, agent: Hashable) -> Any:
        return self.rllib.agent_episodes[agent] if self._multi_agent else self.rllib

    def _add_joint(self, episode: Episode, outcomes: Sequence[Outcome], info: Mapping[Any, Any]) -> None:
        seen = {agent: observation for agent, observation, *_ in outcomes if observation is not None}
        self._last_seen |= seen
        # RLlib insists on a last observation for an agent that ends, and on a reward for one that acted.
        ending = [agent for agent in self._open if episode.ended_by or agent not in episode.lanes]
        observations = deepcopy({agent: self._last_seen[agent] for agent in (*seen, *ending)})
        infos = {agent: info.get(agent) for agent in observations}
        if episode.length == 0:
            self.rllib.add_env_reset(observations=observations, infos=infos)
            return
        rewards = dict.fromkeys(self.moves, 0.0)
        terminateds: dict[Hashable, bool] = {"__all__": episode.ended_by == "terminated"}
        truncateds: dict[Hashable, bool] = {"__all__": episode.ended_by not in (None, "terminated")}
        for agent, _, reward, terminated, truncated in outcomes:
            rewards[agent] = rewards.get(agent, 0.0) + reward
            terminateds[agent], truncateds[agent] = bool(terminated), bool(truncated and not terminated)
        self.rllib.add_env_step(
            observations,
            {agent: action for agent, (action, _) in self.moves.items()},
            rewards,
            infos,
            terminateds=terminateds,
            truncateds=truncateds,
            extra_model_outputs={agent: outputs for agent, (_, outputs) in self.moves.items()},
        )
