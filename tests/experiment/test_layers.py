"""Several experiments, `extends` and `--set`."""

import pytest

from rlrun.experiment.load import load_experiments
from rlrun.notices import UserError
from tests.experiment.reading import HEAD, errors_of, loaded

TWO = "first: {run: PPO, env: CartPole-v1}\n../Second one: {run: DQN, env: CartPole-v1}\n"


def test_each_experiment_has_trials_whose_ids_are_safe_folder_names(load):
    experiments = load(TWO + "FIRST: {run: SAC, env: Pendulum-v1}\n")
    assert [trial.id for trial in experiments.trials] == ["first-0", "Second-one-0", "FIRST_2-0"]
    assert experiments.name == "file"


@pytest.mark.parametrize("name", ["config", "env", "run", "seeds"])
def test_an_experiment_may_be_named_like_a_key(load, name):
    assert load(f"{name}: {{run: PPO, env: CartPole-v1}}").trials[0].experiment == name


def test_one_experiment_can_be_taken_although_another_is_refused(load):
    text = TWO + "old: {run: A2C, env: CartPole-v1}\n"
    with pytest.raises(UserError, match="--experiment NAME: first"):
        load(text)
    assert [trial.run for trial in load(text, only="first").trials] == ["PPO"]
    assert "Did you mean first?" in errors_of(load, text, only="frist")[0].message


def test_an_entry_that_only_holds_an_anchor_is_no_experiment(load):
    text = "base: &base {env: CartPole-v1, config: {gamma: 0.5}}\n"
    text += "a: {<<: *base, run: PPO}\nb: {<<: *base, run: DQN}"
    assert [(trial.run, trial.config["gamma"]) for trial in load(text).trials] == [("PPO", 0.5), ("DQN", 0.5)]


def test_extends_merges_mappings_replaces_the_rest_and_overrides_across_spellings(load, write):
    base = "config:\n  num_workers: 4\n  lr: {grid_search: [1, 2]}\n  env_config: {a: 1, b: [1, 2]}\n"
    write(HEAD + base, "shared/base.yaml")
    text = (
        "extends: shared/base.yaml\nconfig: {num_env_runners: 1, lr: {choice: [3]}, env_config: {b: [3]}}\n"
    )
    [trial] = load(text).trials
    assert [trial.config[key] for key in ("num_env_runners", "lr", "env_config")] == [
        1,
        3,
        {"a": 1, "b": [3]},
    ]
    assert trial.places["run"].file.endswith("base.yaml")


def test_extends_may_serve_all_experiments_of_a_file(load, write):
    write("env: Acrobot-v1\nconfig: {gamma: 0.5}\n", "base.yaml")
    trials = load("extends: base.yaml\na: {run: PPO}\nb: {run: DQN, config: }\n").trials
    assert [(t.run, t.env, t.config["gamma"]) for t in trials] == [
        ("PPO", "Acrobot-v1", 0.5),
        ("DQN", "Acrobot-v1", 0.5),
    ]


@pytest.mark.parametrize(
    ("base", "words"),
    [
        ("extends: file.yaml", "back to itself"),
        ("extends: gone.yaml", "Cannot read"),
        (TWO, "several experiments"),
    ],
)
def test_a_base_that_cannot_serve_is_refused(load, write, base, words):
    write(base, "base.yaml")
    assert words in errors_of(load, "extends: base.yaml\n")[0].message


def test_set_overrides_whichever_spelling_the_file_used():
    top = {"stop": {"num_env_steps_sampled_lifetime": 9, "time_total_s": 5}, "seeds": [1, 2]}
    overrides = [
        "config.num_env_runners=1",
        "config.lr=1e-3",
        "stop.timesteps_total=4",
        "stop.time_total_s=null",
    ]
    experiments = loaded(
        top=top, num_workers=8, lr_schedule=[[0, 1], [5, 0]], overrides=[*overrides, "config.seed=7"]
    )
    [trial] = experiments.trials
    assert (trial.config["num_env_runners"], trial.config["lr"], trial.seed) == (1, 1e-3, 7)
    assert trial.stop == {"timesteps_total": 4}
    assert experiments.notices == ()


def test_set_reaches_into_lists_wrappers_and_grids():
    top = {"wrappers": [{"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 5}}]}
    overrides = ["wrappers.0.gymnasium.wrappers.TimeLimit.max_episode_steps=9", "config.env_config.b=2"]
    trials = loaded(top=top, env_config={"grid_search": [{"a": 0}, {"a": 1}]}, overrides=overrides).trials
    assert trials[0].wrappers == [{"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 9}}]
    assert [trial.config["env_config"] for trial in trials] == [{"a": 0, "b": 2}, {"a": 1, "b": 2}]


def test_set_goes_over_each_trial_of_a_resolved_sweep():
    sweep = loaded(top={"stop": {"episodes_total": {"grid_search": [1, 2]}}}, lr={"grid_search": [1, 2]})
    trials = load_experiments(None, inline=sweep.resolved, overrides=["stop={timesteps_total: 5}"]).trials
    assert [(trial.stop, trial.config["lr"]) for trial in trials] == [
        ({"timesteps_total": 5}, lr) for lr in (1, 2)
    ]


def test_set_may_name_one_experiment(load):
    trials = load(TWO, overrides=["first.config.gamma=0.5"]).trials
    assert [trial.config["gamma"] for trial in trials] == [0.5, 0.99]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("config.lr", "KEY=VALUE"),
        ("lr=1", "belongs under `config`"),
        ("config.lr=[1", "no valid YAML"),
        ("config.gama=1", "Did you mean gamma?"),
        ("seeds.4=1", "list of 1"),
    ],
)
def test_a_faulty_set_is_refused(override, words):
    assert words in errors_of(loaded, top={"seeds": [0]}, overrides=[override])[0].message
