"""Every kind of space trains, and the env is given only actions that it takes."""

import numpy as np
import pytest

from tests.envs import SPACES
from tests.sessions import start, train, trial_of

ACTIONS = ["vector", "matrix", "discrete", "multi-discrete", "binary", "tuple", "dict"]
MEMORY = {"use_lstm": True, "lstm_use_prev_action": True, "lstm_use_prev_reward": True}


def assert_learns_something(*args, **keywords):
    driven = start(trial_of(*args, **keywords))
    driven.advance()
    assert driven.last.error is None, driven.last.error
    before = driven.session.learned_state().arrays
    after = driven.finish().checkpoint.learned.arrays
    weights = [name for name in after if "/weights/" in name]
    assert all(np.isfinite(after[name]).all() for name in weights)
    assert any(not np.array_equal(before[name], after[name]) for name in weights)


@pytest.mark.parametrize("model", [{}, MEMORY], ids=["feed-forward", "recurrent"])
@pytest.mark.parametrize("observations", SPACES)
def test_observations(observations, model):
    config = {"env_config": {"observations": observations}, "observation_filter": "MeanStdFilter"}
    assert_learns_something("PPO", "AnySpaces", num_envs_per_env_runner=2, model_config=model, **config)


@pytest.mark.parametrize("run", ["PPO", "APPO"])
@pytest.mark.parametrize("model", [{}, MEMORY], ids=["feed-forward", "recurrent"])
@pytest.mark.parametrize("actions", ACTIONS)
def test_actions(actions, model, run):
    assert_learns_something(run, "AnySpaces", env_config={"actions": actions}, model_config=model)


@pytest.mark.parametrize("observations", ["image", "mixed", "dict"])
@pytest.mark.parametrize(
    ("run", "actions"),
    [("DQN", "discrete"), ("R2D2", "discrete"), ("SAC", "discrete"), ("SAC", "matrix")],
)
def test_replay_algorithms_take_them_too(run, actions, observations):
    spaces = {"observations": observations, "actions": actions}
    assert_learns_something(run, "AnySpaces", stop={"timesteps_total": 80}, env_config=spaces)


def test_tqc_takes_an_image_and_says_that_it_cannot_take_more():
    spaces = {"observations": "image", "actions": "vector"}
    assert_learns_something("TQC", "AnySpaces", stop={"timesteps_total": 60}, env_config=spaces)
    driven = start(trial_of("TQC", "AnySpaces", env_config={**spaces, "observations": "mixed"})).until()
    assert "SAC takes any" in driven.last.error


def test_a_free_log_std_works_with_memory():
    assert_learns_something(
        "PPO", "AnySpaces", env_config={"actions": "vector"}, model_config={**MEMORY, "free_log_std": True}
    )


@pytest.mark.parametrize("run", ["PPO", "APPO", "IMPALA", "DQN", "R2D2", "SAC"])
def test_no_masked_action_is_ever_taken(run):
    assert_learns_something(
        run, "Masked", num_envs_per_env_runner=2, evaluation_interval=1, evaluation_duration=2
    )


def test_images_are_stored_as_bytes_and_once():
    driven = train("DQN", "AnySpaces", env_config={"observations": "image"}, stop={"timesteps_total": 100})
    stored = [
        array
        for name, array in driven.checkpoint.own.arrays.items()
        if name.startswith("replay/") and array.ndim == 4
    ]
    assert [(array.dtype, len(array)) for array in stored] == [
        (np.uint8, 100 + driven.counts.episodes_started)
    ]


def test_an_algorithm_refuses_actions_that_it_cannot_take():
    driven = start(trial_of("DQN", "AnySpaces", env_config={"actions": "vector"})).until()
    assert "DQN needs Discrete actions" in driven.last.error
