"""Gymnasium, PettingZoo and RLlib multi-agent envs, each spoken to in its own way."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from rlrun.envs.interface import SOLE_AGENT, EnvShape, Move, Outcome, Start, Turn
from rlrun.notices import RunFailure


class Adapter:
    def __init__(self, env: Any) -> None:
        self.env = env

    def shape(self) -> EnvShape:
        raise NotImplementedError

    def reset(self, start: Start) -> Turn:
        raise NotImplementedError

    def step(self, moves: Sequence[Move]) -> Turn:
        raise NotImplementedError

    def cut(self) -> Sequence[Outcome]:
        return ()

    def _reset(self, start: Start) -> tuple[Any, dict[Any, Any]]:
        result = self.env.reset(seed=start.seed, options=_options(start))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise RunFailure(
                f"{type(self.env).__name__}.reset must return (observation, info), as Gymnasium has it, and "
                "step (observation, reward, terminated, truncated, info)."
            )
        return result


def _options(start: Start) -> dict[str, Any] | None:
    # A copy, as envs pop from it, and a case may be played again.
    return None if start.options is None else dict(start.options)


class SingleAgent(Adapter):
    def shape(self) -> EnvShape:
        spaces = {SOLE_AGENT: (self.env.observation_space, self.env.action_space)}
        return EnvShape(kind="single-agent", spaces=spaces)

    def reset(self, start: Start) -> Turn:
        observation, info = self._reset(start)
        return ((SOLE_AGENT, observation, 0.0, False, False),), False, info

    def step(self, moves: Sequence[Move]) -> Turn:
        observation, reward, terminated, truncated, info = self.env.step(moves[0].action)
        return ((SOLE_AGENT, observation, reward, terminated, truncated),), terminated or truncated, info


class Parallel(Adapter):
    """PettingZoo's parallel API."""

    def shape(self) -> EnvShape:
        return EnvShape(kind="parallel", spaces=_pettingzoo_spaces(self.env))

    def reset(self, start: Start) -> Turn:
        observations, infos = self._reset(start)
        return [(agent, observations[agent], 0.0, False, False) for agent in self.env.agents], False, infos

    def step(self, moves: Sequence[Move]) -> Turn:
        *results, infos = self.env.step({move.agent: move.action for move in moves})
        live = self.env.agents
        outcomes = _outcomes(*results)
        # Some envs go on reporting agents that have left, or have yet to join, with no flag set.
        outcomes = [
            (agent, observation, reward, terminated or not (truncated or agent in live), truncated)
            for agent, observation, reward, terminated, truncated in outcomes
        ]
        return outcomes, all(outcome[3] or outcome[4] for outcome in outcomes), infos


class TurnBased(Adapter):
    """PettingZoo's AEC API. Its steps for agents that have ended are no moves, and are not counted."""

    def shape(self) -> EnvShape:
        return EnvShape(kind="turn-based", spaces=_pettingzoo_spaces(self.env))

    def reset(self, start: Start) -> Turn:
        self.env.reset(seed=start.seed, options=_options(start))
        return self._next_turn()

    def step(self, moves: Sequence[Move]) -> Turn:
        self.env.step(moves[0].action)
        return self._next_turn()

    def cut(self) -> Sequence[Outcome]:
        env = self.env
        waiting = [agent for agent in env.agents if agent != env.agent_selection]
        return [(agent, env.observe(agent), env._cumulative_rewards[agent], False, True) for agent in waiting]

    def _next_turn(self) -> Turn:
        env, outcomes, infos = self.env, [], {}
        while env.agents:
            agent = env.agent_selection
            observation, reward, terminated, truncated, infos[agent] = env.last()
            outcomes.append((agent, observation, reward, terminated, truncated))
            if not (terminated or truncated):
                return outcomes, False, infos
            env.step(None)
        return outcomes, True, infos


class RLlibMultiAgent(Adapter):
    """RLlib's `MultiAgentEnv`: whichever agents get an observation act next."""

    def shape(self) -> EnvShape:
        env = self.env
        agents = env.possible_agents or env.agents or list(env.observation_spaces or ())
        # Older envs list them only there.
        agents = agents or sorted(getattr(env, "_agent_ids", ()), key=str)
        if not agents:
            raise RunFailure(f"{type(env).__name__} must list its agents in `possible_agents`.")
        spaces = {agent: (env.get_observation_space(agent), env.get_action_space(agent)) for agent in agents}
        return EnvShape(kind="parallel", spaces=spaces)

    def reset(self, start: Start) -> Turn:
        observations, infos = self._reset(start)
        self._playing = dict.fromkeys(observations)
        return _outcomes(observations, {}, {}, {}), False, infos

    def step(self, moves: Sequence[Move]) -> Turn:
        observations, rewards, terminateds, truncateds, infos = self.env.step(
            {move.agent: move.action for move in moves}
        )
        if terminateds.get("__all__") or truncateds.get("__all__"):
            agents = {**self._playing, **observations}
            timed_out = bool(truncateds.get("__all__")) and not terminateds.get("__all__")
            truncateds = {agent: truncateds.get(agent) or timed_out for agent in agents}
            terminateds = {agent: terminateds.get(agent) or not truncateds[agent] for agent in agents}
        outcomes = _outcomes(observations, rewards, terminateds, truncateds)
        # While agents wait, the episode goes on, even through a step in which nobody acts.
        for agent, seen, _, terminated, truncated in outcomes:
            if terminated or truncated:
                self._playing.pop(agent, None)
            elif seen is not None:
                self._playing[agent] = None
        return outcomes, not self._playing, infos


def _pettingzoo_spaces(env: Any) -> dict[Hashable, Any]:
    if not getattr(env, "possible_agents", None):
        raise RunFailure(f"{type(env).__name__} must list its agents in `possible_agents`.")
    return {agent: (env.observation_space(agent), env.action_space(agent)) for agent in env.possible_agents}


def _outcomes(
    observations: Mapping[Any, Any],
    rewards: Mapping[Any, float],
    terminateds: Mapping[Any, bool],
    truncateds: Mapping[Any, bool],
) -> list[Outcome]:
    return [
        (
            agent,
            observations.get(agent),
            rewards.get(agent, 0.0),
            terminateds.get(agent, False),
            truncateds.get(agent, False),
        )
        for agent in {**observations, **rewards, **terminateds, **truncateds}
        if agent not in ("__all__", "__common__")
    ]
