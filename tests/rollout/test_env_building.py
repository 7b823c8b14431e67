"""From a name in the file to sub-envs."""

from types import SimpleNamespace

import pytest

from rlrun.envs.build import EnvContext, build_env
from rlrun.envs.interface import Start
from rlrun.envs.probe import probe_env
from rlrun.envs.sub_envs import open_envs
from tests.envs import read_tally
from tests.sessions import train, trial_of


@pytest.mark.parametrize(
    ("parameters", "as_one_argument"),
    [
        ("config=None", True),
        ("env_config", True),
        ("settings", True),
        ("*, cfg", True),
        ("config=None, **more", True),
        ("size", False),
        ("size=1, render_mode=None", False),
        ("config=None, size=1", False),
        ("**keywords", False),
    ],
)
def test_env_config_is_handed_over_in_the_habit_of_the_factory(parameters, as_one_argument, tmp_path):
    (tmp_path / "factory.py").write_text(f"def make({parameters}):\n    return locals()\n")
    given = build_env(trial_of(env=f"{tmp_path}/factory.py:make"), EnvContext({"size": 3}, worker_index=2))
    contexts = [value for value in given.values() if isinstance(value, EnvContext)]
    if as_one_argument:
        assert contexts == [{"size": 3}] and contexts[0].worker_index == 2
    else:
        assert contexts == [] and given.get("keywords", given)["size"] == 3


def test_wrappers_are_applied_in_order():
    wrappers = [
        {"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 4}},
        {"gymnasium.wrappers.ClipReward": {"max_reward": 0.5}},
    ]
    assert {episode["return"] for episode in train(top={"wrappers": wrappers}).all("episodes")} == {2.0}


def test_the_probe_builds_one_env_and_measures_its_episodes(tally):
    probe = probe_env(trial_of(env_config={"tally": tally, "length": 7}), seconds=60)
    real = read_tally(tally)
    assert (probe.mean_episode_length, probe.env_steps, real.built, real.closed) == (7, real.steps, 1, 1)


def test_an_atari_step_is_four_frames_and_a_game_has_several_lives():
    envs = open_envs(trial_of(env="ALE/Breakout-v5"), [(0, 0)])
    ((outcomes, over, info),) = envs.start({0: Start(id=0, seed=0)})
    assert outcomes[0][1].shape == (84, 84, 4)
    step, lives_ended, frames = SimpleNamespace(sub_env=0, acting=[SimpleNamespace(action=0)]), 0, set()
    while not over:
        before = info["episode_frame_number"]
        ((outcomes, over, info),) = envs.step([step])
        lives_ended += outcomes[0][3]
        frames.add(info["episode_frame_number"] - before if not outcomes[0][3] else 4)
    assert (lives_ended, frames) == (5, {4})
