"""Plays an RLlib checkpoint with its own modules and connector pipelines, as its env runner would."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.rllib.utils.spaces.space_utils import unbatch

from rlrun.envs.interface import SOLE_AGENT, EnvShape, Start, SubEnvs, Turn
from rlrun.evaluation.fit import layout
from rlrun.evaluation.rllib_checkpoint_files import Saved
from rlrun.notices import UserError
from rlrun.policy.connector_state import Frozen
from rlrun.policy.connectors import run
from rlrun.policy.live_episodes import LiveEpisode
from rlrun.policy.mapping import DEFAULT_POLICY
from rlrun.rollout.lanes import Columns, Episode, Lane
from rlrun.seeds import derive_seed


class CheckpointActor:
    def __init__(self, saved: Saved, shape: EnvShape, *, explore: bool) -> None:
        _check_spaces(saved, shape)
        self._saved, self._shape, self._explore = saved, shape, explore
        self._module = saved.modules if shape.multi_agent else saved.modules[DEFAULT_POLICY]
        self._frozen = Frozen([*saved.to_module.connectors, *saved.to_env.connectors])
        self._live: dict[int, LiveEpisode] = {}
        self._for_env: dict[int, dict[Hashable, Any]] = {}
        """By sub-env, the actions of the present turn, once they are chosen."""

    def follow(self, envs: SubEnvs) -> "CheckpointActor":
        return self

    def begin(self, sub_env: int, start: Start) -> None:
        self._live[sub_env] = LiveEpisode(self._shape, start, self._saved.config.policy_mapping_fn)

    def observe(self, episode: Episode, turn: Turn) -> None:
        self._live[episode.sub_env].add(episode, turn)
        self._for_env.pop(episode.sub_env, None)

    def policy_for(self, agent: Hashable, episode: Episode) -> str:
        live = self._live[episode.sub_env].rllib
        return live.module_for(agent) if self._shape.multi_agent else DEFAULT_POLICY

    def inputs(self, policy: str, lanes: Sequence[Lane]) -> Columns:
        """Nothing is recorded."""
        return {}

    def act(self, policy: str, lanes: Sequence[Lane], clock: int) -> tuple[Sequence[Any], Columns]:
        """The pipelines serve all agents of an episode at once, so later policies find theirs chosen."""
        waiting = [e for e in dict.fromkeys(lane.episode for lane in lanes) if e.sub_env not in self._for_env]
        if self._explore:
            for episode in waiting:
                torch.default_generator.manual_seed(derive_seed(episode.start.id, episode.length))
                self._choose([episode])
        elif waiting:
            self._choose(waiting)
        return [self._for_env[lane.episode.sub_env][lane.agent] for lane in lanes], {}

    @torch.no_grad()
    def _choose(self, episodes: Sequence[Episode]) -> None:
        saved, module, lives = self._saved, self._module, [self._live[e.sub_env] for e in episodes]
        self._frozen.restore()
        context = {
            "rl_module": module,
            "episodes": [live.rllib for live in lives],
            "explore": self._explore,
            "shared_data": {},
            "metrics": MetricsLogger(),
        }
        inputs = run(saved.to_module.connectors, {}, **context)
        outputs = (
            module.forward_exploration(inputs, t=saved.env_steps)
            if self._explore
            else module.forward_inference(inputs)
        )
        outputs = run(saved.to_env.connectors, outputs, **context)
        actions = outputs.pop("actions")
        for_env = outputs.pop("actions_for_env", actions)
        if not self._shape.multi_agent:
            outputs = {name: [{SOLE_AGENT: item} for item in column] for name, column in outputs.items()}
            actions, for_env = ([{SOLE_AGENT: item} for item in unbatch(both)] for both in (actions, for_env))
        for row, (episode, live) in enumerate(zip(episodes, lives, strict=True)):
            self._for_env[episode.sub_env] = for_env[row]
            live.moves = {
                agent: (
                    action,
                    {name: column[row][agent] for name, column in outputs.items() if agent in column[row]},
                )
                for agent, action in actions[row].items()
            }


def _check_spaces(saved: Saved, shape: EnvShape) -> None:
    if shape.multi_agent != saved.config.is_multi_agent:
        kinds = ("one agent", "several agents")
        raise UserError(
            f"{saved.path} was trained for {kinds[not shape.multi_agent]}, "
            f"but the env has {kinds[shape.multi_agent]}."
        )
    trained_on = (saved.to_module.input_observation_space, saved.to_module.input_action_space)
    for agent, pair in shape.spaces.items():
        for side, given, stored in zip(("observation", "action"), pair, trained_on, strict=True):
            expected = stored.spaces.get(agent) if shape.multi_agent else stored
            # Actions are scaled to the stored bounds, so those must agree too.
            if expected != given and (
                side == "action" or expected is None or layout(expected) != layout(given)
            ):
                whose = f" of {agent!r}" if shape.multi_agent else ""
                raise UserError(
                    f"The env's {side} space{whose} is {given}, but {saved.path} was trained on {expected}.\n"
                    "Name the env as it was trained on, with its wrappers, in --env."
                )
