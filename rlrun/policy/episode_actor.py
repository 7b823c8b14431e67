"""The slower actor, which keeps RLlib's episode objects for users' connectors and episode callbacks."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tree

from rlrun.envs.interface import EnvShape, Start, Turn
from rlrun.envs.spaces import leaves
from rlrun.notices import RunFailure
from rlrun.policy.callbacks import Callbacks
from rlrun.policy.connector_state import Frozen
from rlrun.policy.connectors import Connectors, items_by_agent, run
from rlrun.policy.episodes import MODEL_OUTPUTS
from rlrun.policy.live_episodes import LiveEpisode
from rlrun.policy.policy import Policy
from rlrun.rollout.lanes import Actor, Columns, Episode, Lane


@dataclass(kw_only=True)
class EpisodeActor:
    """Gives lanes what the user's pieces make of their observations, and leaves the acting to `inner`."""

    inner: Actor
    policies: Mapping[str, Policy]
    shape: EnvShape
    connectors: Connectors
    frozen: Frozen | None
    callbacks: Callbacks
    runners: Callable[[], Sequence[Any]]
    """The stand-ins for the env runners that the sub-envs belong to."""
    explore: bool
    _seats: list[tuple[Any, int]] = field(default_factory=list)
    """For each sub-env, its runner and its index there."""
    _live: dict[int, LiveEpisode] = field(default_factory=dict)
    _shared_data: dict[str, Any] = field(default_factory=dict)

    def begin(self, sub_env: int, start: Start) -> None:
        if sub_env >= len(self._seats):
            self._seats = [(runner, index) for runner in self.runners() for index in range(runner.num_envs)]
        episode = Episode(sub_env, start)
        self._live[sub_env] = LiveEpisode(self.shape, start, lambda agent, _: self.policy_for(agent, episode))
        self._call("on_episode_created", sub_env)

    def observe(self, episode: Episode, turn: Turn) -> None:
        live = self._live[episode.sub_env]
        lanes = live.add(episode, turn)
        if self.connectors.to_module and lanes:
            batch = self._run(self.connectors.to_module, {}, live)
            if others := set(batch) - {"obs"}:
                raise RunFailure(
                    f"An env_to_module_connector added {sorted(others)} to the batch. Only `obs` reaches the "
                    "module: make them part of the observation."
                )
            given = items_by_agent(batch.get("obs", {}), list(lanes))
            for agent, lane in lanes.items():
                lane.observation = (
                    given[agent] if agent in given else live.of_agent(agent).get_observations(-1)
                )
        self._call("on_episode_step" if episode.length else "on_episode_start", episode.sub_env)
        if episode.ended_by is not None:
            self._call("on_episode_end", episode.sub_env, prev_episode_chunks=[])

    def policy_for(self, agent: Hashable, episode: Episode) -> str:
        return self.inner.policy_for(agent, episode)

    def inputs(self, policy: str, lanes: Sequence[Lane]) -> Columns:
        return self.inner.inputs(policy, lanes)

    def act(self, policy: str, lanes: Sequence[Lane], clock: int) -> tuple[Sequence[Any], Columns]:
        for_env, columns = self.inner.act(policy, lanes, clock)
        chosen = self.policies[policy]
        known = chosen.with_logp(columns) if "action_dist_inputs" in columns else columns
        shapes = [(len(lanes), *leaf.shape) for _, leaf in leaves(chosen.action_space)]
        parts = [
            columns[name].reshape(to) for name, to in zip(chosen.actions.group.names, shapes, strict=True)
        ]
        moves = [
            {"actions": chosen.actions.group.nest_leaves([part[row].copy() for part in parts])}
            | {name: known[name][row] for name in MODEL_OUTPUTS if name in known}
            for row in range(len(lanes))
        ]
        if self.connectors.to_env:
            moves = [self._edited(lane, move) for lane, move in zip(lanes, moves, strict=True)]
            columns = known | _action_columns(chosen, moves, like=columns)
            for_env = chosen.actions.for_env(columns)
            # As in RLlib, scaling or clipping would write over a piece's own `actions_for_env`.
            if not (chosen.config["normalize_actions"] or chosen.config["clip_actions"]):
                for_env = [
                    move.get("actions_for_env", usual) for move, usual in zip(moves, for_env, strict=True)
                ]
        for lane, move in zip(lanes, moves, strict=True):
            move.pop("actions_for_env", None)
            self._live[lane.episode.sub_env].moves[lane.agent] = (move.pop("actions"), move)
        return for_env, columns

    def _edited(self, lane: Lane, move: dict[str, Any]) -> dict[str, Any]:
        live = self._live[lane.episode.sub_env]
        key = (live.rllib.id_, *((lane.agent, lane.policy) if self.shape.multi_agent else ()))
        batch = self._run(self.connectors.to_env, {name: {key: [item]} for name, item in move.items()}, live)
        return {name: items_by_agent(column, [lane.agent])[lane.agent] for name, column in batch.items()}

    def _run(self, pieces: Sequence[Any], batch: dict[str, Any], live: LiveEpisode) -> dict[str, Any]:
        if self.frozen is not None:
            self.frozen.restore()
        runner = self._seats[0][0]
        return run(
            pieces,
            batch,
            episodes=[live.rllib],
            rl_module=runner.module,
            explore=self.explore,
            shared_data=self._shared_data,
            metrics=runner.metrics,
        )

    def _call(self, hook: str, sub_env: int, **more: Any) -> None:
        runner, index = self._seats[sub_env]
        self.callbacks(
            hook,
            episode=self._live[sub_env].rllib,
            env_runner=runner,
            metrics_logger=runner.metrics,
            env=runner.env,
            env_index=index,
            rl_module=runner.module,
            **more,
        )


def _action_columns(policy: Policy, moves: Sequence[Mapping[str, Any]], *, like: Columns) -> Columns:
    by_leaf = zip(*[tree.flatten(move["actions"]) for move in moves], strict=True)
    return {
        name: np.array(values, like[name].dtype).reshape(like[name].shape)
        for name, values in zip(policy.actions.group.names, by_leaf, strict=True)
    }
