"""Grids, distributions, repeats and seeds."""

from random import Random

import pytest

from rlrun.experiment.load import load_experiments
from rlrun.experiment.ranges import Range
from tests.experiment.reading import loaded, refusal


def grid(*values):
    return {"grid_search": list(values)}


def test_trials_are_grid_points_times_samples_times_seeds():
    top = {"env": grid("CartPole-v1", "Acrobot-v1"), "num_samples": 3, "seeds": [0, 1]}
    trials = loaded(top=top, lr={"loguniform": [1e-5, 1e-2]}, model={"fcnet_hiddens": [grid(4, 8), 2]}).trials
    assert len({trial.id for trial in trials}) == len(trials) == 2 * 2 * 3 * 2
    for trial in trials:
        layers = trial.config["model_config"]["fcnet_hiddens"]
        assert trial.params == {
            "env": trial.env,
            "lr": trial.config["lr"],
            "model.fcnet_hiddens.0": layers[0],
        }
    assert [trial.params for trial in trials[::2]] == [trial.params for trial in trials[1::2]]
    assert len({trial.params["lr"] for trial in trials}) == 12


def test_draws_depend_on_the_search_seed_alone():
    def draws(top, **others):
        trials = loaded(top={"num_samples": 3, **top}, gamma={"uniform": [0.5, 1]}, **others).trials
        return [trial.config["gamma"] for trial in trials]

    assert draws({}) == draws({"seeds": [9]}, lr={"uniform": [0, 1]}) != draws({"search_seed": 1})


def test_a_grid_may_hold_grids():
    trials = loaded(env_config=grid({"a": grid(1, 2)}, {"b": 3})).trials
    assert [trial.params for trial in trials] == [{"env_config": c} for c in ({"a": 1}, {"a": 2}, {"b": 3})]


def test_a_grid_over_algorithms_gives_each_its_own_defaults():
    trials = loaded(grid("ppo", "DQN")).trials
    assert [(trial.params, trial.config["train_batch_size"]) for trial in trials] == [
        ({"run": "PPO"}, 4000),
        ({"run": "DQN"}, 32),
    ]


@pytest.mark.parametrize("lr", [grid(0.1, "0.2"), {"uniform": [0, 1]}])
def test_grid_points_that_come_out_identical_run_once(lr):
    experiments = loaded(framework=grid("tf", "torch"), lr=lr, top={"num_samples": 2})
    assert experiments.trials == loaded(lr=lr, top={"num_samples": 2}).trials
    assert [notice.code for notice in experiments.notices] == ["replaced", "identical"]


def test_repeats_get_distinct_seeds_and_are_never_merged():
    seeds = [trial.seed for trial in loaded(seed=7, top={"num_samples": 4}).trials]
    assert seeds[0] == 7
    assert len(set(seeds)) == 4


def test_a_grid_over_the_seed_is_a_list_of_seeds():
    assert loaded(seed=grid(1, 2)).trials == loaded(top={"seeds": [1, 2]}).trials


def test_a_drawn_seed_is_recorded_and_moves_no_draw():
    before = loaded(top={"num_samples": 3}, lr={"uniform": [0, 1]})
    after = before.with_seed(11)
    assert {trial.seed for trial in before.trials} == {None}
    assert [trial.config for trial in after.trials] == [trial.config for trial in before.trials]
    assert len({trial.seed for trial in after.trials}) == 3
    assert load_experiments(None, inline=after.resolved).trials == after.trials
    assert loaded(seed=3).with_seed(11) == loaded(seed=3)


def test_trials_may_be_listed():
    listed = [{"params": {"size": "small"}, "config": {"lr": 0.1}}, {"stop": {"episodes_total": 2}}]
    trials = loaded(top={"trials": listed}, lr=0.2).trials
    assert [(t.params, t.config["lr"], t.stop) for t in trials] == [
        ({"size": "small"}, 0.1, {}),
        ({}, 0.2, {"episodes_total": 2}),
    ]


@pytest.mark.parametrize(
    ("top", "config", "words"),
    [
        ({}, {"gamma": grid(0.9, 1.2)}, "1.2 must be"),
        ({}, {"gamma": {"uniform": [1, 0]}}, "lower bound comes first"),
        ({}, {"lr": {"loguniform": [0, 1]}}, "above 0"),
        ({}, {"num_epochs": {"randint": [1, 2.5]}}, "whole numbers"),
        ({}, {"lr": {"uniform": [1]}}, "[lower, upper]"),
        ({}, {"lr": {"choice": [grid(1, 2)]}}, "another search"),
        ({}, {"env_config": {"a": {"grid_search": [1], "b": 2}}}, "no other key"),
        ({"seeds": [1, 1]}, {}, "twice"),
        ({"seeds": 3}, {}, "list of seeds"),
        ({"seeds": [1, 2]}, {"seed": 1}, "disagrees"),
    ],
)
def test_a_faulty_search_is_refused(top, config, words):
    assert words in refusal(top=top, **config).message


@pytest.mark.parametrize(
    ("kind", "values", "possible"),
    [
        ("randint", (1, 4), {1, 2, 3}),
        ("lograndint", (1, 4), {1, 2, 3}),
        ("qrandint", (1, 6, 2), {2, 4, 6}),
        ("quniform", (0.1, 0.35, 0.1), {0.1, 0.2, 0.3}),
        ("choice", (1, 5), {1, 5}),
    ],
)
def test_a_range_draws_and_clamps_to_the_same_values(kind, values, possible):
    spread, rng = Range(kind, values), Random(0)
    assert {spread.sample(rng) for _ in range(200)} == possible
    assert {spread.clamp(tenths / 10) for tenths in range(-20, 90)} == possible


def test_loguniform_is_even_in_the_exponent():
    spread, rng = Range("loguniform", (1e-6, 1.0)), Random(0)
    assert sum(spread.sample(rng) < 1e-3 for _ in range(2000)) == pytest.approx(1000, abs=80)
