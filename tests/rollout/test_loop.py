"""The stepping loop and its fragments, on envs whose every number is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlrun.budget.allowance import UNLIMITED, Allowance
from rlrun.envs.interface import Start
from rlrun.envs.sub_envs import open_envs
from rlrun.rollout.fragment import Ending, Rows, join_rows
from rlrun.rollout.loop import Loop
from tests.sessions import trial_of


class FirstAction:
    def policy_for(self, agent, episode):
        return agent

    def inputs(self, policy, lanes):
        return {"obs": np.array([lane.observation[0] for lane in lanes])}

    def act(self, policy, lanes, clock):
        return [0] * len(lanes), self.inputs(policy, lanes)


def loop_on(env, *, horizon=None, **env_config):
    envs = open_envs(trial_of(env=env, env_config=env_config), [(0, 0)])
    return Loop(
        envs, FirstAction(), lambda _: Start(id=0, seed=0), record=list(envs.shape.spaces), horizon=horizon
    )


def take(loop, steps, starts=UNLIMITED):
    sub_envs = len(loop.episodes)
    loop.allow(Allowance(env_steps=[steps] + [0] * (sub_envs - 1), episode_starts=[starts] * sub_envs))
    assert loop.spend()
    return loop.take_fragment()


def told(rows):
    """Observations, rewards, final observations and endings."""
    endings = [Ending(segment.ending).name for segment in rows.segments]
    return (
        rows.columns["obs"].tolist(),
        rows.columns["rewards"].tolist(),
        rows.finals["obs"].tolist(),
        endings,
    )


def transitions(parts):
    found = []
    for rows in parts:
        observations, rewards, finals, endings = told(rows)
        for segment, final, ending, end in zip(
            rows.segments, finals, endings, rows.lengths.cumsum(), strict=True
        ):
            seen = [*observations[end - segment.length : end], final]
            for i in range(segment.length):
                over = ending if i == segment.length - 1 and ending != "CUT" else None
                found.append(
                    (
                        segment.lane,
                        segment.first_step + i,
                        seen[i],
                        rewards[end - segment.length + i],
                        seen[i + 1],
                        over,
                    )
                )
    return sorted(found)


def test_rewards_between_an_agent_s_moves_go_to_its_last_move():
    loop = loop_on("Turns")
    fragment = take(loop, 5)
    assert told(fragment["a"]) == ([0, 2, 4], [1 + 20, 3 + 40, 5], [5], ["TERMINATED"])
    assert told(fragment["b"]) == ([1, 3], [2 + 30, 4 + 50], [5], ["TERMINATED"])
    (score,) = loop.take_tally().scores
    assert (score.length, score.returns) == (5, {"a": 69, "b": 96})


def test_an_open_row_waits_for_the_next_fragment():
    loop = loop_on("Turns")
    assert take(loop, 1) == {}
    assert told(take(loop, 2)["a"]) == ([0], [21], [2], ["CUT"])
    assert told(take(loop, 2)["a"]) == ([2, 4], [43, 5], [5], ["TERMINATED"])


def test_a_horizon_pays_waiting_agents_what_they_are_owed():
    fragment = take(loop_on("Turns", horizon=3), 3)
    assert told(fragment["a"]) == ([0, 2], [21, 3], [3], ["TRUNCATED"])
    assert told(fragment["b"]) == ([1], [32], [3], ["TRUNCATED"])


def test_agents_leave_join_and_end_in_different_ways():
    loop = loop_on("Relay")
    fragment = take(loop, 6)
    assert told(fragment["early"]) == ([0, 1], [1, 1], [2], ["TERMINATED"])
    assert told(fragment["late"]) == ([3, 4, 5], [100] * 3, [6], ["TRUNCATED"])
    tally = loop.take_tally()
    assert (tally.env_steps, tally.agent_steps, tally.scores[0].total) == (6, 11, 362)


@settings(deadline=None, max_examples=25)
@given(st.sampled_from(["Turns", "Relay", "Counting"]), st.lists(st.integers(1, 7), min_size=1, max_size=8))
def test_where_fragments_are_cut_changes_no_transition(env, sizes):
    whole, loop = take(loop_on(env), sum(sizes)), loop_on(env)
    parts = [take(loop, size) for size in sizes]
    for policy, rows in whole.items():
        assert transitions([part[policy] for part in parts if policy in part]) == transitions([rows])


@settings(deadline=None, max_examples=25)
@given(st.integers(1, 29))
def test_rows_can_be_cut_joined_and_saved(at):
    rows = take(loop_on("Counting", length=7), 30)["agent"]
    joined = join_rows([rows.between(0, at), rows.between(at, 30)])
    assert transitions([Rows.from_arrays(joined.as_arrays())]) == transitions([rows])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_env_gives_whole_true_transitions_in_every_autoreset_mode(mode):
    loop = loop_on("counting_vector", mode=mode, lengths=[2, 3, 5], truncate=True)
    found = transitions([take(loop, 7)["agent"] for _ in range(20)])
    assert len(found) == 140
    for _, step, observation, reward, following, over in found:
        assert (observation, reward, following) == pytest.approx((step / 10, 1.0, (step + 1) / 10))
        assert over is None or step + 1 in (2, 3, 5)
