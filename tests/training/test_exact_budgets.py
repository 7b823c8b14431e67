"""What the envs themselves counted, against the trial's counts and the plan."""

import random

import pytest

from rlrun.api.planning import plan
from tests.envs import read_tally
from tests.sessions import experiment, start, train, trial_of

ALGORITHMS = ["PPO", "DQN", "R2D2", "SAC", "TQC", "IMPALA", "APPO"]
pytestmark = pytest.mark.usefixtures("ray_instance")


def counting(tally, run="PPO", **keywords):
    return {"tally": tally, "lengths": [3, 7, 12], "continuous": run == "TQC", **keywords}


def assert_spent_as_planned(settings, tally):
    (planned,) = plan(None, inline=settings).trials
    counts = start(planned.trial).finish().counts
    assert read_tally(tally).steps == counts.env_steps == planned.env_steps
    assert counts.gradient_updates == planned.gradient_updates
    return counts


@pytest.mark.parametrize("mode", ["exact", "iteration"])
@pytest.mark.parametrize("seed", range(12))
def test_random_sizes_spend_what_was_planned(seed, mode, tally):
    draw = random.Random(seed)
    run, limit = draw.choice(["PPO", "PPO", "DQN", "SAC"]), draw.randint(1, 500)
    sizes = {"minibatch_size": 16} if run == "PPO" else {"training_intensity": draw.choice([None, 1, 4])}
    settings = experiment(
        run,
        stop={"timesteps_total": limit},
        top={"stop_mode": mode},
        env_config=counting(tally),
        num_env_runners=draw.choice([0, 0, 1, 3]),
        num_envs_per_env_runner=draw.randint(1, 5),
        rollout_fragment_length=draw.choice(["auto", 3, 7, 20]),
        train_batch_size=draw.randint(16, 100),
        min_sample_timesteps_per_iteration=draw.choice([0, 50, 170]),
        **sizes,
    )
    counts = assert_spent_as_planned(settings, tally)
    assert counts.env_steps == limit if mode == "exact" else counts.env_steps >= limit


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("run", ALGORITHMS)
def test_every_algorithm_takes_exactly_its_steps(run, workers, tally):
    settings = experiment(
        run,
        stop={"timesteps_total": 233},
        env_config=counting(tally, run),
        num_env_runners=workers,
        num_envs_per_env_runner=3,
    )
    counts = assert_spent_as_planned(settings, tally)
    assert counts.env_steps == 233 and counts.gradient_updates > 0


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("run", ALGORITHMS)
def test_every_algorithm_starts_and_ends_exactly_its_episodes(run, workers, tally):
    driven = train(
        run,
        stop={"episodes_total": 23},
        env_config=counting(tally, run),
        num_env_runners=workers,
        num_envs_per_env_runner=3,
    )
    real = read_tally(tally)
    assert real.resets == real.ends == driven.counts.episodes == len(driven.all("episodes")) == 23
    assert (
        real.steps == driven.counts.env_steps == sum(episode["length"] for episode in driven.all("episodes"))
    )
    assert driven.last.stopped_by == "episodes_total"


FOUR_BY_EIGHT = {
    "num_env_runners": 4,
    "num_envs_per_env_runner": 8,
    "rollout_fragment_length": 20,
    "train_batch_size": 512,
    "min_sample_timesteps_per_iteration": 25_000,
}


def test_ten_episodes_on_32_sub_envs(tally):
    train(stop={"episodes_total": 10}, env_config=counting(tally, lengths=[5, 100]), **FOUR_BY_EIGHT)
    assert (read_tally(tally).resets, read_tally(tally).ends) == (10, 10)


def test_ten_steps_on_32_sub_envs(tally):
    train(stop={"timesteps_total": 10}, env_config=counting(tally), **FOUR_BY_EIGHT)
    assert read_tally(tally).steps == 10


def test_an_iteration_is_whole_rounds(tally):
    train(
        stop={"training_iteration": 1},
        env_config=counting(tally),
        num_epochs=1,
        minibatch_size=512,
        **FOUR_BY_EIGHT,
    )
    assert read_tally(tally).steps == 25_600


def test_auto_fragments_hit_a_batch_that_does_not_divide(tally):
    sizes = {"num_env_runners": 7, "train_batch_size": 4000, "minibatch_size": 4000}
    train(stop={"training_iteration": 1}, env_config=counting(tally), **sizes)
    assert read_tally(tally).steps == 4000


@pytest.mark.parametrize("run", ["PPO", "DQN", "IMPALA"])
@pytest.mark.parametrize("workers", [0, 2])
def test_complete_episodes_are_cut_only_by_the_limit(run, workers, tally):
    sizes = {"num_env_runners": workers, "num_envs_per_env_runner": 2, "batch_mode": "complete_episodes"}
    driven = train(run, stop={"timesteps_total": 301}, env_config=counting(tally), **sizes)
    real = read_tally(tally)
    assert real.steps == driven.counts.env_steps == 301
    assert real.resets - real.ends <= 4


def test_complete_episodes_leave_none_running_at_an_iteration_end(tally):
    train(
        stop={"training_iteration": 3},
        env_config=counting(tally),
        num_envs_per_env_runner=3,
        batch_mode="complete_episodes",
    )
    real = read_tally(tally)
    assert real.resets == real.ends and real.steps >= 3 * 64


@pytest.mark.parametrize("run", ["PPO", "DQN", "SAC", "IMPALA", "APPO"])
@pytest.mark.parametrize("env", ["Relay", "Turns"])
@pytest.mark.parametrize("stop", ["timesteps_total", "episodes_total", "agent_timesteps_total"])
def test_multi_agent_stops(run, env, stop, tally):
    limit = 41 if stop == "episodes_total" else 301
    driven = train(run, env, stop={stop: limit}, env_config={"tally": tally}, num_envs_per_env_runner=3)
    real, counts = read_tally(tally), driven.counts
    assert (real.steps, real.agent_steps, real.ends) == (
        counts.env_steps,
        counts.agent_steps,
        counts.episodes,
    )
    spent = {
        "timesteps_total": real.steps,
        "episodes_total": real.resets,
        "agent_timesteps_total": real.agent_steps,
    }
    assert 0 <= spent[stop] - limit <= (stop == "agent_timesteps_total" and env == "Relay")
    assert counts.gradient_updates > 0


def test_batches_can_be_counted_in_agent_steps(tally):
    train(
        "PPO",
        "Relay",
        stop={"training_iteration": 1},
        env_config={"tally": tally},
        count_steps_by="agent_steps",
    )
    assert 64 <= read_tally(tally).agent_steps < 64 + 3


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("stop", [{"timesteps_total": 301}, {"episodes_total": 21}])
def test_a_vector_env_s_surplus_steps_are_shown_as_discarded(mode, stop, tally):
    driven = train("PPO", "counting_vector", stop=stop, env_config=counting(tally, mode=mode))
    counts = driven.counts
    assert read_tally(tally).steps == counts.env_steps + counts.discarded_env_steps
    if "timesteps_total" in stop:
        assert counts.env_steps == 301 and counts.discarded_env_steps < 4
    else:
        assert counts.episodes == 21
        assert counts.env_steps == sum(episode["length"] for episode in driven.all("episodes"))
    assert {episode["length"] for episode in driven.all("episodes")} == {3, 7, 12}


def test_a_vector_env_of_another_width_fails_before_any_step(tally):
    driven = start(
        trial_of("PPO", "counting_vector", env_config={"tally": tally}, num_envs_per_env_runner=3)
    ).until()
    assert "has 4 sub-envs" in driven.last.error
    assert read_tally(tally).steps == 0


@pytest.mark.parametrize("env", ["Counting", "counting_vector"])
@pytest.mark.parametrize(("run", "workers"), [("PPO", 0), ("DQN", 2), ("APPO", 2)])
def test_the_cap_bounds_all_steps_together(run, workers, env, tally):
    trial = trial_of(
        run,
        env,
        stop={"timesteps_total": 10_000},
        env_config=counting(tally),
        num_env_runners=workers,
        min_sample_timesteps_per_iteration=50,
        evaluation_interval=1,
        evaluation_duration=3,
    )
    driven = start(trial, step_cap=333).finish()
    assert driven.last.stopped_by == "max_total_timesteps"
    assert 333 - 8 < read_tally(tally).steps == driven.counts.all_env_steps <= 333
    assert driven.counts.evaluation_env_steps > 0


def test_sampling_ends_at_the_deadline(tally):
    driven = train(stop={"time_total_s": 0.3}, env_config=counting(tally, delay=0.01), train_batch_size=4000)
    assert driven.last.stopped_by == "time_total_s"
    assert 0 < read_tally(tally).steps == driven.counts.env_steps <= 31


def test_a_reward_target_is_looked_at_after_each_iteration(tally):
    driven = train(stop={"episode_reward_mean": 10}, env_config={"tally": tally})
    assert (driven.last.stopped_by, read_tally(tally).steps) == ("episode_reward_mean", 64)


def test_the_horizon_ends_episodes():
    driven = train(env_config={"length": 100}, horizon=7)
    assert {(episode["length"], episode["ended_by"]) for episode in driven.all("episodes")} == {
        (7, "truncated")
    }


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("fault", "text"), [("fail_at", "ZeroDivisionError: the simulator broke"), ("nan_at", "NaN")]
)
def test_a_failing_env_ends_the_trial_with_exact_counts(workers, fault, text, tally):
    sizes = {"num_env_runners": workers, "num_envs_per_env_runner": 2}
    driven = start(trial_of(env_config={"tally": tally, fault: 25}, **sizes)).until()
    driven.session.close()
    assert text in driven.last.error and "rlrun/rollout" not in driven.last.error
    assert read_tally(tally).steps == driven.counts.env_steps > 0
