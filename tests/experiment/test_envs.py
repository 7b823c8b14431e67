"""Names of envs, and what is known of them before they are built."""

import gymnasium
import pytest

from rlrun.experiment import locating
from rlrun.experiment.cases import Case, read_cases
from rlrun.experiment.env_facts import facts_of
from rlrun.experiment.load import load_experiments
from rlrun.notices import UserError
from tests.experiment.reading import HEAD, errors_of, loaded, refusal

SPREAD = "mpe2.simple_spread_v4"


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("CartPole-v0", "CartPole-v0"),
        ("CartPole", "CartPole-v1"),
        ("ale_py:ALE/Pong-v5", "ALE/Pong-v5"),
        ("PongDeterministic-v4", "PongNoFrameskip-v4"),
        (
            "ray.rllib.examples.env.stateless_cartpole.StatelessCartPole",
            "ray.rllib.examples.envs.classes.stateless_cartpole:StatelessCartPole",
        ),
    ],
)
def test_a_name_that_has_moved_is_rewritten(typed, name):
    assert loaded(top={"env": typed}).trials[0].env == name


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("Pendulum-v0", "--set env=Pendulum-v1"),
        ("HalfCheetah-v2", "--set env=HalfCheetah-v5"),
        ("Pong-ram-v4", "obs_type: ram"),
        ("cartpole-v1", "Did you mean CartPole-v1?"),
        ("my_env", "--import"),
        ("absent_module:Env-v0", "no module absent_module"),
        ("absent.py:Env", "no file absent.py"),
        ("pettingzoo.butterfly.cooperative_pong_v5:env", "Did you mean cooperative_pong_v6?"),
        ("ray.rllib.examples.env.gone.Gone", "has no module"),
        (None, "has no `env`"),
    ],
)
def test_an_env_that_is_not_there_is_refused_with_the_fix(typed, words):
    assert words in refusal(top={"env": typed}).message


def test_imports_may_register_any_name(load, write, tmp_path):
    write("", "lab.py")
    [trial] = load("run: PPO\nenv: my_env\n", imports=["lab"]).trials
    assert (trial.env, trial.imports, trial.search_path) == ("my_env", ["lab"], (str(tmp_path),))


def test_a_module_in_the_working_folder_is_found(write, tmp_path, monkeypatch):
    write("", "lab_env.py")
    monkeypatch.chdir(tmp_path)
    [trial] = load_experiments(write("run: PPO\nenv: lab_env.Env\n", "configs/a.yaml")).trials
    assert trial.search_path == (str(tmp_path / "configs"), str(tmp_path))


def test_a_missing_optional_package_can_be_planned_but_not_trained(monkeypatch):
    monkeypatch.setattr(locating, "find_spec", lambda name: None)
    experiments = loaded(top={"env": "HalfCheetah-v5"})
    assert [notice.level for notice in experiments.notices] == ["warning"]
    assert "gymnasium[mujoco]" in errors_of(experiments.require_installed)[0].message


@pytest.mark.parametrize(
    ("top", "config", "limit", "fixed"),
    [
        ({}, {}, 500, False),
        ({}, {"horizon": 20}, 20, False),
        ({"env": "Pendulum-v1"}, {"env_config": {"max_episode_steps": 300}}, 300, True),
        ({"wrappers": [{"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 7}}]}, {}, 7, False),
        ({"wrappers": ["gymnasium.wrappers.NormalizeReward"]}, {}, 500, False),
        ({"env": "Pendulum-v1", "wrappers": ["json:Unknown"]}, {}, None, False),
        ({"env": f"{SPREAD}:parallel_env"}, {}, 25, True),
        ({"env": f"{SPREAD}:env"}, {"env_config": {"N": 2, "max_cycles": 10}}, 20, True),
        (
            {"env": f"{SPREAD}:env", "wrappers": [{"supersuit.frame_skip_v0": {"num_frames": 4}}]},
            {},
            None,
            False,
        ),
    ],
)
def test_time_limits(top, config, limit, fixed):
    facts = facts_of(loaded(top=top, **config).trials[0])
    assert (facts.time_limit, facts.fixed_length) == (limit, fixed)


def test_the_facts_match_the_envs_themselves():
    from mpe2 import simple_spread_v4

    env, steps = simple_spread_v4.parallel_env(), 0
    env.reset(seed=0)
    facts = facts_of(loaded(top={"env": f"{SPREAD}:parallel_env"}).trials[0])
    assert len(env.agents) == facts.agents
    while env.agents:
        env.step(dict.fromkeys(env.agents, 0))
        steps += 1
    assert steps == facts.time_limit
    assert facts_of(loaded().trials[0]).observation_bytes == gymnasium.make("CartPole-v1").reset()[0].nbytes


def test_an_atari_step_is_four_frames():
    facts = facts_of(loaded(top={"env": "ALE/Pong-v5"}, model={"dim": 42, "grayscale": False}).trials[0])
    assert (facts.kind, facts.frames_per_step, facts.observation_bytes) == ("atari", 4, 42 * 42 * 4)


def test_cases_may_leave_out_any_field(write):
    path = write('[{"name": "steep", "options": {"slope": 1e-1}}, {"seed": "7"}, {"name": 3}]', "cases.json")
    assert read_cases(path) == [Case("steep", None, {"slope": 0.1}), Case("case-1", 7), Case("3")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[]", "one or more"),
        ("- {name: a}\n- {name: a}", "Two cases"),
        ("- {sead: 1}", "seed?"),
        ("- 4", "mapping"),
    ],
)
def test_faulty_cases_are_refused(write, text, words):
    assert words in errors_of(read_cases, write(text))[0].message


def test_evaluation_during_training_reads_its_cases_in(load, write):
    write("- {name: a, options: {choice: [1, 2]}}\n- {seed: 1}", "cases.yaml")
    text = HEAD + "config:\n  evaluation_interval: 1\n  evaluation_cases: cases.yaml\n"
    experiments = load(text)
    config = experiments.trials[0].config
    assert config["evaluation_cases"][0] == {"name": "a", "seed": None, "options": {"choice": [1, 2]}}
    assert config["evaluation_duration"] == 2
    assert load_experiments(None, inline=experiments.resolved).trials[0].config == config
    assert "multiple" in errors_of(load, text + "  evaluation_duration: 3\n")[0].message


@pytest.mark.parametrize("env", ["maze:Maz", "maze.Maz", "maze.py:Maz", "lab.maze:Maz"])
def test_a_name_that_the_user_s_file_lacks_is_refused_without_importing_it(write, load, env):
    for name in ("maze.py", "lab/maze.py"):
        write("raise SystemExit\nclass Maze: ...\n", name)
    planned = load(f"{{run: PPO, env: '{env}'}}")
    with pytest.raises(UserError, match=r"has nothing named Maz\. Did you mean Maze"):
        planned.require_installed()


@pytest.mark.parametrize(
    "source",
    ["from other import Maze", "from other import *", "def __getattr__(name): ...", "globals().update(x)"],
)
def test_a_name_that_the_user_s_file_may_get_as_it_runs_is_accepted(write, load, source):
    write(source, "maze.py")
    assert not load("{run: PPO, env: 'maze:Maze'}").notices
