"""Builds and runs the connector pieces that an experiment names."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.connectors.common.batch_individual_items import BatchIndividualItems
from ray.rllib.connectors.common.frame_stacking import FrameStacking
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.connectors.connector_v2 import ConnectorV2

from rlrun.envs.interface import EnvShape
from rlrun.experiment.trial import Trial
from rlrun.import_paths import load_object
from rlrun.notices import RunFailure, UserError
from rlrun.policy.callbacks import StandIn, env_spaces, space_attributes
from rlrun.policy.episodes import to_episodes, with_edits
from rlrun.policy.policy import Policy
from rlrun.rollout.fragment import Ending, Rows
from rlrun.rollout.lanes import Columns


class Connectors:
    """The user's pieces on either side of the module. RLlib's default pieces' work is `Policy`'s."""

    def __init__(self, trial: Trial, shape: EnvShape) -> None:
        pair = env_spaces(shape)
        arguments = factory_arguments(*pair)
        self.to_module = _pieces(trial, "env_to_module_connector", arguments, multi_agent=shape.multi_agent)
        self.to_env = _pieces(trial, "module_to_env_connector", arguments[:2], multi_agent=shape.multi_agent)
        self.pieces = [*self.to_module, *self.to_env]
        seen = _chain(self.to_module, *pair)
        _chain(self.to_env, *pair)
        self.shape = replace(
            shape,
            spaces={
                agent: (seen[agent] if shape.multi_agent else seen, action_space)
                for agent, (_, action_space) in shape.spaces.items()
            },
        )
        """The env as the modules see it."""


class LearnerConnector:
    """The user's pieces between one policy's sampled rows and its learner. They see each row once."""

    def __init__(self, trial: Trial, policy: Policy) -> None:
        pair = (policy.observations.space, policy.actions.space)
        made = _pieces(trial, "learner_connector", pair, multi_agent=False)
        # Rows hold the frames as they were stacked for acting.
        self.pieces = [piece for piece in made if not isinstance(piece, FrameStacking)]
        _chain(self.pieces, *pair)
        self._policy, self._batcher = policy, BatchIndividualItems()
        self._lookback = policy.config["episode_lookback_horizon"]
        self._earlier: dict[int, Columns] = {}

    def __call__(self, rows: Rows, **context: Any) -> Rows:
        policy = self._policy
        episodes = to_episodes(rows, policy, self._earlier)
        self._remember(rows)
        for episode in episodes:
            episode.module_id = policy.name
        added = run([*self.pieces, self._batcher], {}, episodes=episodes, explore=False, **context)
        for name, column in added.items():
            if name == "obs":
                raise RunFailure(
                    "A learner_connector put `obs` into the batch. The episodes that it gets already hold "
                    "what the module saw while acting: remove that piece, or use set_observations."
                )
            if name not in rows.columns and "replay_buffer_config" in policy.config:
                raise RunFailure(f"A learner_connector added `{name}`, for which replay has no column.")
            if not isinstance(column, np.ndarray) or len(column) != len(rows):
                raise RunFailure(
                    f"A learner_connector's `{name}` must be one array, with a row for each step."
                )
        rows = with_edits(rows, policy, episodes)
        floats = {name: c.astype(np.float32) for name, c in added.items() if c.dtype.kind == "f"}
        return replace(rows, columns=rows.columns | added | floats)

    def _remember(self, rows: Rows) -> None:
        """The last rows of each lane that goes on, as they were sampled."""
        for segment, end in zip(rows.segments, rows.lengths.cumsum(), strict=True):
            before = self._earlier.pop(segment.lane, {})
            if self._lookback and segment.ending == Ending.CUT:
                start = end - min(segment.length, self._lookback)
                self._earlier[segment.lane] = {
                    name: np.concatenate([before.get(name, column[:0]), column[start:end]])[-self._lookback :]
                    for name, column in rows.columns.items()
                }


def factory_arguments(observation_space: Any, action_space: Any) -> tuple[Any, ...]:
    """The env, spaces and device that RLlib gives a function that makes pieces."""
    pair = (observation_space, action_space)
    return (
        StandIn("env", **space_attributes(*pair)),
        dict.fromkeys(("__env__", "__env_single__"), pair),
        torch.device("cpu"),
    )


def run(pieces: Sequence[Any], batch: dict[str, Any], **context: Any) -> dict[str, Any]:
    """As a pipeline would, but without logging its timers among the user's metrics."""
    for piece in pieces:
        batch = piece(batch=batch, **context)
        if not isinstance(batch, dict):
            raise RunFailure(f"The connector {type(piece).__name__} must return the batch, not {batch!r}.")
    return batch


def items_by_agent(column: Sequence[Any] | Mapping[Any, Any], agents: Sequence[Any]) -> dict[Any, Any]:
    """One episode's items in a batch column: a list, or lists by (episode,) or (episode, agent, module)."""
    if not isinstance(column, Mapping):
        return dict(zip(agents, column, strict=True))
    return {key[1] if len(key) > 1 else agents[0]: items[-1] for key, items in column.items()}


def _pieces(trial: Trial, key: str, arguments: Sequence[Any], *, multi_agent: bool) -> list[Any]:
    if not (path := trial.config[key]):
        return []
    factory = load_object(path, trial.search_path)
    if not callable(factory):
        raise UserError(
            f"{key} must name a ConnectorV2 class or a function that makes pieces, not {factory!r}."
        )
    parameters = inspect.signature(factory).parameters
    if inspect.isclass(getattr(factory, "func", factory)):
        made = factory(**({"multi_agent": True} if multi_agent and "multi_agent" in parameters else {}))
    elif any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters.values()):
        made = factory(*arguments)
    else:
        # Older versions of RLlib passed fewer.
        made = factory(*arguments[: sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values())])
    return _flattened(made, f"{key}: {path}")


def _flattened(made: Any, source: str) -> list[Any]:
    if isinstance(made, ConnectorPipelineV2):
        made = made.connectors
    if isinstance(made, list | tuple):
        return [piece for part in made for piece in _flattened(part, source)]
    if not isinstance(made, ConnectorV2):
        raise UserError(f"{source} must give a ConnectorV2 or a list of them, and gave {made!r}.")
    return [made]


def _chain(pieces: Sequence[Any], observation_space: Any, action_space: spaces.Space[Any]) -> Any:
    """Tells each piece the spaces that it gets. Returns the last one's observation space."""
    for piece in pieces:
        piece.input_action_space = action_space
        piece.input_observation_space = observation_space
        observation_space, action_space = piece.observation_space, piece.action_space
    return observation_space
