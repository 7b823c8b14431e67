import random

import pytest

from rlrun.budget.experiment_findings import perturbations
from rlrun.notices import UserError
from tests.budget.plans import OWN_CLASS, OWN_ENV, PONG_NUMBERS, cures, notices, plan_for


def population(size=4, interval=8000, **more):
    mutations = {"lr": {"loguniform": [1e-5, 1e-2]}}
    pbt = {"type": "pbt", "time_attr": "timesteps_total", "perturbation_interval": interval}
    return {"num_samples": size, "scheduler": {**pbt, "hyperparam_mutations": mutations}, **more}


def assert_cured(code, settings):
    """Returns how many cures it tried."""
    tried = 0
    for notice in notices(plan_for(**settings), code, "warning"):
        assert cures(notice), notice.message
        for sets in cures(notice):
            left = notices(plan_for(**settings, sets=sets), code, "warning")
            assert notice.place.key not in [other.place.key for other in left], (notice.message, sets)
            tried += 1
    return tried


def test_overshoot_gives_the_arithmetic_in_the_users_words():
    (notice,) = notices(plan_for(env=OWN_ENV, stop={"episodes_total": 1}, **PONG_NUMBERS), "overshoot")
    assert notice.level == "warning"
    assert "4 workers x 8 envs x 20 steps = 640 steps a round" in notice.message
    assert "timesteps_per_iteration: 25000 makes that 40 rounds, 25,600 steps" in notice.message
    assert "break-even length is 800 steps" in notice.message


@pytest.mark.parametrize("mode", ["exact", "iteration"])
@pytest.mark.parametrize(
    ("limit", "levels"), [(404_000, []), (400_000 + 1, ["info"]), (390_001, ["info"]), (200_001, ["warning"])]
)
def test_overshoot_is_a_warning_above_one_percent(mode, limit, levels):
    plan = plan_for(stop={"timesteps_total": limit}, top={"stop_mode": mode})
    assert [notice.level for notice in notices(plan, "overshoot")] == levels


def test_a_limit_that_cannot_be_reached_does_not_overshoot():
    assert not notices(plan_for(stop={"timesteps_total": 50_001, "training_iteration": 2}), "overshoot")


def random_settings(rng):
    run = rng.choice(["PPO", "PPO", "DQN", "SAC", "IMPALA", "APPO", "DreamerV3"])
    keys = ["timesteps_total", "env_runners/num_env_steps_sampled_lifetime", "episodes_total"]
    key = rng.choice([*keys, "agent_timesteps_total", "time_total_s", "episode_reward_mean"])
    settings = {
        "run": run,
        "env": rng.choice(["CartPole-v1", "Pendulum-v1", OWN_ENV]),
        "stop": {key: rng.choice([1, 10, 777, 5000, 123_456])},
        "top": {"stop_mode": rng.choice(["exact", "iteration"])},
        rng.choice(["num_workers", "num_env_runners"]): rng.choice([0, 1, 3]),
    }
    optional = {
        "num_envs_per_worker": rng.choice([2, 7]),
        "rollout_fragment_length": rng.choice([4, 20, 50]),
        "timesteps_per_iteration": rng.choice([1000, 25_000]),
        "min_time_s_per_iteration": 5,
        "batch_mode": "complete_episodes",
        "count_steps_by": "agent_steps",
    }
    return settings | {key: value for key, value in optional.items() if rng.random() < 0.3}


@pytest.mark.parametrize("code", ["overshoot", "no-learning", "unbounded", "batch-size"])
def test_each_cure_removes_its_warning(code):
    rng = random.Random(code)
    assert sum(assert_cured(code, random_settings(rng)) for _ in range(150)) >= 5


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        ("unbounded", {}),
        ("unbounded", {"run": OWN_CLASS}),
        ("overshoot", {"run": OWN_CLASS, "stop": {"timesteps_total": 100}}),
        ("no-learning", {"top": {"seeds": [0, 1], "max_total_timesteps": 100}}),
        (
            "no-learning",
            {"run": "DQN", "stop": {"timesteps_total": 600}, "top": {"max_total_timesteps": 500}},
        ),
        (
            "batch-size",
            {"num_learners": 2, "train_batch_size_per_learner": 256, "rollout_fragment_length": 150},
        ),
        ("no-gpu", {"num_gpus": 1}),
        ("no-gpu", {"num_gpus_per_learner": 2, "machine": {"gpus": 1}}),
        ("cap", {"stop": {"timesteps_total": 8000}, "top": {"seeds": [0, 1], "max_total_timesteps": 9000}}),
        ("memory", {"run": "DQN", "env": "ALE/Pong-v5", "buffer_size": 10**6}),
        ("memory", {"num_workers": 7, "machine": {"memory_bytes": 2 * 10**9}}),
        ("no-perturbation", {"stop": {"timesteps_total": 8000}, "top": population(interval=8000)}),
        ("no-perturbation", {"stop": {"timesteps_total": 80_000}, "top": population(size=1)}),
    ],
)
def test_the_other_warnings_have_cures_too(code, settings):
    assert assert_cured(code, settings)


def test_a_last_batch_counts_as_learning_once_it_fills_a_minibatch():
    assert notices(plan_for(stop={"timesteps_total": 127}), "no-learning")
    assert not notices(plan_for(stop={"timesteps_total": 128}), "no-learning")


def test_policies_whose_share_of_a_batch_is_small_still_learn():
    pong = {"env": "pettingzoo.butterfly.cooperative_pong_v6:env", "policies": "independent"}
    settings = {**pong, "train_batch_size": 128, "minibatch_size": 128}
    assert not notices(plan_for(stop={"timesteps_total": 256}, **settings), "no-learning")
    assert assert_cured("no-learning", {"stop": {"timesteps_total": 200}, **settings})


def test_a_cap_bounds_a_run_that_has_only_a_target():
    assert not notices(
        plan_for(stop={"episode_reward_mean": 9}, top={"max_total_timesteps": 9000}), "unbounded"
    )


def test_more_workers_than_cpus_share_processes_and_change_no_size():
    small, large = (plan_for(machine={"cpus": cpus}, **PONG_NUMBERS) for cpus in (2, 8))
    assert [notice.level for notice in notices(small, "cpus")] == ["info"] and not notices(large, "cpus")
    assert (small.trials[0].worker_processes, small.trials[0].cpus) == (2, 2)
    assert small.trials[0].forecast == large.trials[0].forecast


def test_a_buffer_that_the_run_cannot_fill_is_no_warning():
    plan = plan_for("DQN", "ALE/Pong-v5", stop={"timesteps_total": 2000}, buffer_size=10**6)
    assert [notice.level for notice in notices(plan, "memory")] == ["info"]
    assert plan.trials[0].resources.full_replay_bytes > 10**6 * 84 * 84 * 4


def test_the_plan_says_when_a_connector_makes_sampling_slower():
    connector = "ray.rllib.connectors.env_to_module:FlattenObservations"
    assert notices(plan_for(env_to_module_connector=connector), "slower-actor", "info")
    assert not notices(plan_for(), "slower-actor")


def test_many_trials_share_one_notice():
    plan = plan_for(stop={"timesteps_total": 5001}, train_batch_size={"grid_search": [1000, 2000, 3000]})
    (notice,) = notices(plan, "overshoot")
    assert "3 trials" in notice.message


def test_max_env_instances_lowers_defaults_and_limits_trials_at_once():
    plan = plan_for(top={"max_env_instances": 2, "seeds": [0, 1]}, evaluation_interval=1)
    assert plan.trials[0].trial.config["num_env_runners"] == 0
    assert plan.trials[0].resources.env_instances == 2
    assert list(plan.concurrent_trials.values()) == [1]


@pytest.mark.parametrize(
    "config",
    [
        {"num_workers": 3},
        {"num_envs_per_worker": 3},
        {"num_workers": 0, "evaluation_interval": 1, "evaluation_num_workers": 2},
    ],
)
def test_max_env_instances_refuses_explicit_settings_above_it(config):
    with pytest.raises(UserError, match="max_env_instances: 2 is too few"):
        plan_for(top={"max_env_instances": 2}, **config)


@pytest.mark.parametrize(("name", "is_vector"), [("Scenes", True), ("make", True), ("Maze", False)])
def test_a_vector_env_counts_once_and_is_told_without_an_import(tmp_path, name, is_vector):
    (tmp_path / "sim.py").write_text(
        "raise SystemExit\n"
        "class Base(gymnasium.vector.VectorEnv): ...\n"
        "class Scenes(Base): ...\n"
        "class Maze(gymnasium.Env): ...\n"
        "def make(): return Scenes()\n"
    )
    settings = {"env": f"{tmp_path}/sim.py:{name}", "num_envs_per_worker": 4, "evaluation_interval": 1}
    if is_vector:
        assert plan_for(top={"max_env_instances": 2}, **settings).trials[0].resources.env_instances == 2
    else:
        with pytest.raises(UserError, match="too few"):
            plan_for(top={"max_env_instances": 2}, **settings)


@pytest.mark.parametrize(("interval", "meetings"), [(8000, 2), (5000, 3), (100, 4), (17_000, 0)])
def test_members_meet_after_whole_training_steps_and_not_at_their_stop(interval, meetings):
    plan = plan_for(stop={"timesteps_total": 20_000}, top=population(interval=interval))
    assert perturbations(plan.trials[0].trial, plan.trials[0].forecast).exact == meetings
    assert plan.total_env_steps == 80_000


def test_a_mutated_batch_is_named_in_its_cure():
    top = population()
    top["scheduler"]["hyperparam_mutations"] = {"train_batch_size": [1001, 2001]}
    assert assert_cured("batch-size", {"top": top, "rollout_fragment_length": 100}) == 2


def test_a_population_that_cannot_fit_is_refused_with_the_sum():
    with pytest.raises(UserError, match=r"30 processes x 0\.6 GB = 18\.0 GB, and 16\.0 GB"):
        plan_for(top=population(size=10))
