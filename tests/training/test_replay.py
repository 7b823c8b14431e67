import numpy as np
import pytest

from rlrun.rollout.fragment import Ending, Rows, Segment
from rlrun.training.priorities import Priorities
from rlrun.training.replay import ReplayBuffer

SETTINGS = {"prioritized": False, "capacity": 64, "alpha": 1.0, "beta": 0.5, "eps": 0.0}


def rows(lane, first_step, length, ending=Ending.CUT):
    """The observation is 1000 x lane + step; the reward is 1."""
    seen = 1000.0 * lane + np.arange(first_step, first_step + length + 1)
    columns = {"obs": seen[:-1], "actions": np.zeros(length, int), "rewards": np.ones(length, np.float32)}
    return Rows(columns, {"obs": seen[-1:]}, [Segment(lane, first_step, length, ending)])


@pytest.mark.parametrize(
    ("ending", "terminated"), [(Ending.TERMINATED, True), (Ending.TRUNCATED, False), (Ending.CUT, False)]
)
def test_n_step_returns_stop_where_the_episode_does(ending, terminated):
    buffer = ReplayBuffer(SETTINGS)
    for part in (rows(1, 0, 2), rows(2, 0, 3), rows(1, 2, 2, ending)):
        buffer.add(part)
    places = np.array([np.flatnonzero(buffer.columns["obs"] == 1000 + step)[0] for step in range(4)])
    batch = buffer.transitions(places, n_step=3, gamma=0.5)
    assert batch["rewards"].tolist() == [1.75, 1.75, 1.5, 1.0]
    assert batch["new_obs"].tolist() == [1003, 1004, 1004, 1004]
    assert batch["n_step"].tolist() == [3, 3, 2, 1]
    assert batch["terminateds"].tolist() == [False, *[terminated] * 3]


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_ring_that_has_come_round_gives_only_true_transitions(prioritized):
    buffer, rng = ReplayBuffer({**SETTINGS, "prioritized": prioritized}), np.random.default_rng(0)
    lanes = {lane: [lane, 0] for lane in (1, 2, 3)}
    for _ in range(300):
        lane = lanes[int(rng.choice([1, 2, 3], p=[0.6, 0.37, 0.03]))]
        length, ends = int(rng.choice([1, 2, 3, 70], p=[0.33, 0.33, 0.33, 0.01])), rng.random() < 0.2
        buffer.add(rows(*lane, length, Ending.TRUNCATED if ends else Ending.CUT))
        lane[:] = [lane[0] + 3, 0] if ends else [lane[0], lane[1] + length]
        batch = buffer.transitions(buffer.draw(50, rng)[0], n_step=3, gamma=1.0)
        assert np.array_equal(batch["new_obs"] - batch["obs"], batch["n_step"])
    assert len(buffer) == len(buffer.columns["obs"]) == 64


def test_memory_follows_what_is_stored():
    buffer = ReplayBuffer({**SETTINGS, "capacity": 10**9})
    buffer.add(rows(1, 0, 100))
    assert len(buffer.columns["obs"]) < 1000


def test_an_episode_shorter_than_the_burn_in_is_learned_from():
    buffer = ReplayBuffer(SETTINGS, stride=4)
    buffer.add(rows(1, 0, 2, Ending.TERMINATED))
    _, mask = buffer.sequences(buffer.draw(1, np.random.default_rng(0))[0], burn_in=3)
    assert mask.tolist() == [[True, True] + [False] * 5]


@pytest.mark.parametrize("capacity", [10, 5000, 300_000])
def test_places_are_drawn_in_proportion_to_their_priority(capacity):
    priorities, places = Priorities(capacity), np.array([0, capacity // 2, capacity - 1])
    priorities.set(places, [1.0, 3.0, 4.0])
    drawn, relative = priorities.draw(20_000, np.random.default_rng(0))
    assert [(drawn == place).mean() for place in places] == pytest.approx([1 / 8, 3 / 8, 4 / 8], abs=0.015)
    assert set(relative) == {1.0, 3.0, 4.0}


def test_weights_undo_the_bias_of_priorities():
    buffer = ReplayBuffer({**SETTINGS, "prioritized": True})
    buffer.add(rows(1, 0, 2))
    buffer.set_priorities(np.array([0, 1]), np.array([1.0, -4.0]))
    places, weights = buffer.draw(100, np.random.default_rng(0))
    assert dict(zip(places.tolist(), weights.tolist(), strict=True)) == {0: 1.0, 1: 0.5}
