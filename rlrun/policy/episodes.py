"""Sampled rows as RLlib's episode objects, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer

from rlrun.notices import RunFailure
from rlrun.policy.groups import Group
from rlrun.rollout.fragment import Ending, Rows, Segment, join_columns
from rlrun.rollout.lanes import Columns

MODEL_OUTPUTS = ("action_logp", "action_dist_inputs")


class Layout(Protocol):
    """What is needed of a `Policy`. Its observations and actions each have a `group` and a `space`."""

    observations: Any
    actions: Any
    state: Group


def to_episodes(rows: Rows, policy: Layout, earlier: Mapping[int, Columns] = {}) -> list[SingleAgentEpisode]:
    """A chunk for each segment, in arrays of its own, with observations and actions as the network has them.

    The chunks of one lane share an id and continue each other. A lane's `earlier` rows are its lookback.
    """
    episodes, end = [], 0
    for index, segment in enumerate(rows.segments):
        start, end = end, end + segment.length
        columns = {name: column[start:end] for name, column in rows.columns.items()}
        if segment.lane in earlier:
            columns = join_columns([earlier[segment.lane], columns])
        steps = {
            name: np.concatenate([column, rows.finals[name][index : index + 1]])
            if name in rows.finals
            else column.copy()
            for name, column in columns.items()
        }
        episodes.append(_chunk(segment, steps, policy))
    return episodes


def _chunk(segment: Segment, steps: Columns, policy: Layout) -> SingleAgentEpisode:
    lookback = len(steps["rewards"]) - segment.length

    def buffer(data: Any, lookback: int = lookback) -> InfiniteLookbackBuffer:
        made = InfiniteLookbackBuffer(data)
        # The constructor would bound it by the number of a nested value's parts.
        made.lookback = lookback
        return made

    outputs = {name: buffer(steps[name]) for name in MODEL_OUTPUTS if name in steps}
    if policy.state.names:
        # The state that the first row was given is the one that the step before it put out.
        outputs["state_out"] = buffer(policy.state.nest(steps), lookback + 1)
    return SingleAgentEpisode(
        id_=f"{segment.lane:x}",
        observations=buffer(policy.observations.group.nest(steps)),
        observation_space=policy.observations.space,
        infos=buffer([{} for _ in range(len(steps["rewards"]) + 1)]),
        actions=buffer(policy.actions.group.nest(steps)),
        action_space=policy.actions.space,
        rewards=buffer(steps["rewards"]),
        terminated=segment.ending == Ending.TERMINATED,
        truncated=segment.ending == Ending.TRUNCATED,
        extra_model_outputs=outputs,
        t_started=segment.first_step,
    )


def with_edits(rows: Rows, policy: Layout, episodes: Sequence[SingleAgentEpisode]) -> Rows:
    """The rows with the observations, actions and rewards that their episodes have now."""
    if [len(episode) for episode in episodes] != rows.lengths.tolist():
        raise RunFailure("Your code added or removed episodes or steps. It may only change their values.")
    columns, finals = [], []
    for episode in episodes:
        seen = policy.observations.group.flatten(episode.get_observations())
        finals.append({name: column[-1:] for name, column in seen.items()})
        columns.append(
            {name: column[:-1] for name, column in seen.items()}
            | policy.actions.group.flatten(episode.get_actions())
            | {"rewards": episode.get_rewards()}
        )
    return replace(
        rows, columns=rows.columns | join_columns(columns), finals=rows.finals | join_columns(finals)
    )
