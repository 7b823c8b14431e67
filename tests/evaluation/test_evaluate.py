"""Exactly the episodes asked for, however they are spread."""

import gc
import multiprocessing
import os
import random

import numpy as np
import pytest
import ray
import torch

import rlrun
from rlrun.evaluation import helpers, playing
from tests.envs import read_tally
from tests.evaluation.folders import MEMORY, SIMULATORS, WALK, env_config, outcomes
from tests.evaluation.simulators import noted
from tests.sessions import ENVS, train

KINDS = {
    "feed-forward": {},
    "recurrent": {
        "env_config": {"continuous": True},
        "model_config": MEMORY,
        "observation_filter": "MeanStdFilter",
    },
}


@pytest.fixture
def two_cpus(monkeypatch):
    monkeypatch.setattr(playing, "available_cpus", lambda: 2)


def test_200_episodes_of_500_steps_are_all_played_without_ray(checkpoint, tally):
    found = rlrun.evaluate(
        checkpoint("Counting"), episodes=200, overrides=env_config(tally=tally, length=500)
    )
    counted = read_tally(tally)
    assert (counted.resets, counted.ends, counted.steps) == (200, 200, 100_000)
    assert counted.closed == counted.built > 8
    assert [episode.index for episode in found.episodes] == list(range(200))
    assert (found.env_steps, found.return_mean, found.partial) == (100_000, 500, False)
    assert not ray.is_initialized() and not multiprocessing.active_children()


def test_short_episodes_are_not_favoured_by_many_sub_envs(checkpoint):
    one, many = (
        rlrun.evaluate(
            checkpoint("Counting"), episodes=20, num_envs=count, overrides=env_config(lengths=[5, 100])
        )
        for count in (1, 16)
    )
    assert outcomes(one) == outcomes(many)
    assert {episode.length for episode in many.episodes} == {5, 100}


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_episodes_are_the_same_for_any_sub_envs_and_workers(kind, explore, checkpoint, log):
    folder = checkpoint(**KINDS[kind])
    alone = rlrun.evaluate(folder, episodes=12, explore=explore, num_envs=1, workers=1)
    for spread in ({"num_envs": 5}, {}, {"num_envs": 2, "workers": 2}):
        overrides = env_config(log=log, delay=0.01) if "workers" in spread else ()
        found = rlrun.evaluate(folder, episodes=12, explore=explore, overrides=overrides, **spread)
        np.testing.assert_allclose(outcomes(found), outcomes(alone), rtol=1e-12, atol=1e-4)
    assert len({row["pid"] for row in noted(log, "reset")}) == 2
    assert len(noted(log, "reset")) == 12 and len(noted(log, "closed")) == 4


def test_the_seed_and_exploring_change_what_is_played_but_not_the_callers_random_streams(checkpoint):
    folder = checkpoint()
    before = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    plain, other, exploring = (
        rlrun.evaluate(folder, episodes=8, workers=1, **options)
        for options in ({}, {"seed": 1}, {"explore": True})
    )
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    assert len({episode.seed for episode in plain.episodes + other.episodes}) == 16
    assert [one.seed for one in exploring.episodes] == [one.seed for one in plain.episodes]
    assert exploring.return_mean != plain.return_mean
    assert gc.isenabled()


def test_an_env_that_draws_from_the_global_streams_still_repeats_itself(checkpoint, two_cpus):
    def play(**spread):
        return rlrun.evaluate(checkpoint(), episodes=150, overrides=env_config(draws_globally=True), **spread)

    assert outcomes(play()) == outcomes(play(workers=1)) == outcomes(play(workers=2))
    assert [notice.code for notice in play(num_envs=4).notices] == ["global-random"]


def test_by_default_a_long_evaluation_uses_every_cpu_and_a_slow_env_only_once_in_each(
    checkpoint, log, two_cpus
):
    rlrun.evaluate(checkpoint(), episodes=40, overrides=env_config(log=log, delay=0.005))
    assert len({row["pid"] for row in noted(log, "reset")}) == len(noted(log, "built")) == 2


@pytest.mark.parametrize("burden", [{"build_seconds": 1.0}, {"megabytes": 64}])
def test_a_costly_or_huge_env_is_built_once(burden, checkpoint, log, two_cpus, monkeypatch):
    monkeypatch.setattr(playing, "available_memory", lambda: 200 * 2**20)
    episodes = 100 if "megabytes" in burden else 16
    rlrun.evaluate(checkpoint(), episodes=episodes, overrides=env_config(log=log, **burden))
    assert len(noted(log, "built")) == 1


def test_an_env_that_can_exist_only_once_is_evaluated_with_that_one(checkpoint, log, two_cpus):
    found = rlrun.evaluate(checkpoint(), episodes=200, overrides=env_config(log=log, exclusive=True))
    assert len(found.episodes) == len(noted(log, "reset")) == 200
    assert [notice.code for notice in found.notices] == ["env-instances"]


def test_an_env_that_ignores_seeds_is_not_cloned_and_failing_to_close_loses_nothing(checkpoint, two_cpus):
    found = rlrun.compare(checkpoint(), checkpoint(), episodes=100, env=f"{SIMULATORS}:Playlist")
    assert [(pair.return_a, pair.return_b) for pair in found.pairs] == [
        (10 * n, 10 * n) for n in range(1, 101)
    ]
    assert [notice.code for notice in found.evaluation.notices] == ["unseeded-env", "env-close"]


def test_max_env_instances_lowers_the_defaults_and_refuses_more(checkpoint, log, two_cpus):
    folder = checkpoint(top={"max_env_instances": 2})
    rlrun.evaluate(folder, episodes=200, overrides=env_config(log=log))
    assert len(noted(log, "built")) <= 2
    with pytest.raises(rlrun.UserError, match="max_env_instances: 2"):
        rlrun.evaluate(folder, num_envs=3)


def test_workers_can_be_started_afresh_where_forks_are_unsafe(checkpoint, monkeypatch):
    expected = rlrun.evaluate(checkpoint(), episodes=4)
    monkeypatch.setattr(helpers, "FORKS", False)
    assert outcomes(rlrun.evaluate(checkpoint(), episodes=4, workers=2)) == outcomes(expected)


@pytest.mark.parametrize(
    ("dies", "text"), [(False, "simulators.py.*\n.*\n.*\nZeroDivisionError"), (True, "exit code 7")]
)
def test_a_failure_in_another_process_ends_the_evaluation(dies, text, checkpoint):
    overrides = env_config(home=os.getpid(), dies=dies, delay=0.01)
    with pytest.raises(rlrun.RunFailure, match=text):
        rlrun.evaluate(checkpoint(), episodes=1000, workers=2, overrides=overrides)
    assert not multiprocessing.active_children()


def test_cases_go_through_reset_and_repeats_get_fresh_seeds(checkpoint, log):
    cases = [
        {"name": "given", "seed": 7, "options": {"length": 2}},
        {"options": {"length": 3, "succeeds": True}},
        {},
    ]
    found = rlrun.evaluate(checkpoint(), cases=cases, episodes=6, num_envs=1, overrides=env_config(log=log))
    resets = noted(log, "reset")
    assert [row["options"] for row in resets] == [case.get("options") for case in cases] * 2
    assert resets[0]["seed"] == 7 and len({row["seed"] for row in resets}) == 6
    assert [episode.seed for episode in found.episodes] == [row["seed"] for row in resets]
    (group,) = found.groups
    assert [(case.name, case.episodes) for case in group.cases] == [
        ("given", 2),
        ("case-1", 2),
        ("case-2", 2),
    ]
    assert group.success_rate == pytest.approx(1 / 3)


def test_evaluation_during_training_counts_successes_in_the_same_way():
    cases = [{"options": {"succeeds": True}}, {}, {}, {}]
    driven = train("PPO", WALK, stop={"timesteps_total": 64}, evaluation_interval=1, evaluation_cases=cases)
    assert driven.all("iterations")[-1]["evaluation/success_rate"] == 0.25


def test_the_env_config_of_evaluation_applies_and_set_goes_over_it(checkpoint):
    folder = checkpoint(env_config={"length": 4, "pay": 1}, evaluation_config={"env_config": {"pay": 2}})
    assert rlrun.evaluate(folder, episodes=1).return_mean == 8
    assert rlrun.evaluate(folder, episodes=1, overrides=["config.env_config.length=5"]).return_mean == 10
    (cut,) = rlrun.evaluate(folder, episodes=1, overrides=["config.horizon=3"]).episodes
    assert (cut.length, cut.ended_by) == (3, "truncated")


def test_multi_agent_returns_are_given_by_agent_and_by_policy(checkpoint):
    folder = checkpoint("Relay", policies=["pair", "other"], policy_mapping_fn={"late": "other", "*": "pair"})
    (group,) = rlrun.evaluate(folder, episodes=3).groups
    assert group.return_mean == 362
    assert group.agent_return_mean == {"early": 2, "steady": 60, "late": 300}
    assert group.policy_return_mean == {"pair": 31, "other": 300}
    (turns,) = rlrun.evaluate(checkpoint("Turns"), episodes=1).episodes
    assert (turns.length, turns.agent_returns) == (5, {"a": 69, "b": 96})


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"env": "CartPole-v1"}, "observation space in CartPole-v1 does not match"),
        (
            {"overrides": env_config(continuous=True)},
            "action space .* does not match.*\nenv: +Box.*\ncheckpoint: Discrete",
        ),
        ({"env": f"{ENVS}:Relay"}, "trained on a single-agent env"),
    ],
)
def test_an_env_with_other_spaces_is_refused(options, text, checkpoint):
    with pytest.raises(rlrun.UserError, match=text):
        rlrun.evaluate(checkpoint(), episodes=1, **options)


def test_another_env_with_the_same_spaces_can_be_played(checkpoint):
    assert rlrun.evaluate(checkpoint(), episodes=2, env=f"{ENVS}:Counting").return_mean == 10
