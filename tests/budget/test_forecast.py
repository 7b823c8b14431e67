import pytest

from rlrun.budget.cadence import CYCLES
from rlrun.budget.span import Span
from tests.budget.plans import OWN_CLASS, OWN_ENV, PONG_NUMBERS, forecast_for, plan_for

SPREAD = "mpe2.simple_spread_v4:parallel_env"


def sizes(forecast):
    return forecast.sizes.round.exact, forecast.sizes.training_step.exact, forecast.sizes.iteration.exact


def test_an_iteration_is_whole_training_steps_of_whole_rounds():
    forecast = forecast_for(stop={"timesteps_total": 10}, **PONG_NUMBERS)
    assert sizes(forecast) == (640, 640, 25_600)
    assert (forecast.env_steps.exact, forecast.gradient_updates.exact) == (10, 0)
    assert (forecast.stops[0].at_boundary.exact, forecast.stops[0].overshoot) == (25_600, 25_590)


def test_auto_fragments_give_the_batch_for_any_number_of_workers():
    assert sizes(forecast_for(num_workers=7, train_batch_size=4000)) == (4000, 4000, 4000)


def test_iteration_mode_runs_to_the_boundary():
    forecast = forecast_for(stop={"timesteps_total": 4001}, top={"stop_mode": "iteration"})
    assert (forecast.env_steps.exact, forecast.iterations.exact) == (8000, 2)
    assert forecast.gradient_updates.exact == 2 * 938


def test_the_first_limit_reached_decides():
    assert forecast_for(stop={"timesteps_total": 10**6, "training_iteration": 3}).env_steps.exact == 12_000


def test_a_target_leaves_the_planned_steps_and_a_deadline_makes_them_a_bound():
    assert forecast_for(stop={"timesteps_total": 8000, "episode_reward_mean": 1}).env_steps == Span.of(8000)
    assert forecast_for(stop={"timesteps_total": 8000, "time_total_s": 1}).env_steps == Span(0, 8000)


@pytest.mark.parametrize(("mode", "episodes", "steps"), [("exact", 10, 250), ("iteration", 1024, 25_600)])
def test_fixed_length_episodes_are_counted_exactly(mode, episodes, steps):
    forecast = forecast_for(env=SPREAD, stop={"episodes_total": 10}, top={"stop_mode": mode}, **PONG_NUMBERS)
    assert (forecast.episodes.exact, forecast.env_steps.exact) == (episodes, steps)


def test_updates_of_several_policies_have_bounds_and_an_estimate():
    forecast = forecast_for(env=SPREAD, stop={"training_iteration": 1}, policies="independent")
    assert forecast.gradient_updates.about == 3 * 938 <= forecast.gradient_updates.high


def test_a_time_limit_bounds_an_episode_limit():
    forecast = forecast_for(stop={"episodes_total": 10}, **PONG_NUMBERS)
    assert forecast.env_steps == Span(10, 5000)
    assert forecast.stops[0].at_boundary.low == 32


def test_a_given_episode_length_stands_in_for_the_env():
    forecast = forecast_for(env=OWN_ENV, stop={"episodes_total": 3}, machine={"episode_length": 100})
    assert (forecast.env_steps.exact, forecast.stops[0].at_boundary.exact) == (300, 40)


def test_replay_updates_follow_training_intensity_from_learning_starts():
    forecast = forecast_for(
        "DQN", stop={"timesteps_total": 2000}, rollout_fragment_length=4, training_intensity=16
    )
    assert forecast.gradient_updates.exact == 2 * 251


def test_the_clock_and_free_running_workers_give_bounds_but_the_limit_stays_exact():
    forecast = forecast_for("IMPALA", stop={"timesteps_total": 5000})
    assert forecast.sizes.iteration == Span(50)
    assert (forecast.env_steps.exact, forecast.gradient_updates.exact) == (5000, 10)


def test_evaluation_is_counted_apart():
    forecast = forecast_for(
        env="Pendulum-v1", stop={"training_iteration": 5}, evaluation_interval=2, evaluation_duration=3
    )
    assert (forecast.env_steps.exact, forecast.evaluation_env_steps.exact) == (20_000, 2 * 3 * 200)


def test_the_cap_is_split_equally_and_wins():
    plan = plan_for(stop={"timesteps_total": 8000}, top={"seeds": [0, 1, 2], "max_total_timesteps": 10_000})
    assert [(trial.step_cap, trial.env_steps) for trial in plan.trials] == [(3333, 3333)] * 3
    assert plan.total_env_steps == 9999


def test_offline_algorithms_take_no_env_steps(tmp_path):
    (tmp_path / "episodes.parquet").touch()
    forecast = forecast_for("BC", stop={"trained_samples_total": 5000}, input=str(tmp_path))
    assert (forecast.env_steps.exact, forecast.gradient_updates.exact) == (0, 3)
    assert forecast.trained_samples.exact == 6000


def test_an_own_loop_stops_exactly_with_or_without_workers():
    assert forecast_for("DreamerV3", stop={"timesteps_total": 3001}).env_steps.exact == 3001
    steps = forecast_for("DreamerV3", stop={"timesteps_total": 3001}, num_env_runners=2).env_steps
    assert steps.exact == 3001


def test_a_users_trainable_has_unknown_steps():
    plan = plan_for(OWN_CLASS, stop={"training_iteration": 5}, train_batch_size="whatever")
    assert (plan.total_env_steps, plan.trials[0].forecast.iterations.exact) == (None, 5)


def test_a_limit_on_a_trainables_own_counter_is_a_lower_bound():
    top = {"env_steps_key": "steps", "seeds": [0, 1]}
    assert plan_for(OWN_CLASS, stop={"steps": 500}, top=top).env_step_bounds == Span(1000)


def test_asha_gives_bounds_from_the_first_rung_to_the_last():
    asha = {"type": "asha", "time_attr": "training_iteration", "grace_period": 2, "max_t": 6}
    plan = plan_for(top={"num_samples": 3, "scheduler": asha})
    assert plan.env_step_bounds == Span(3 * 8000, 3 * 24_000)


def test_mutated_batches_give_bounds_and_leave_the_stop_exact():
    mutations = {"train_batch_size": [1000, 2000]}
    pbt = {"type": "pbt", "perturbation_interval": 4000, "hyperparam_mutations": mutations}
    forecast = forecast_for(stop={"timesteps_total": 20_000}, top={"num_samples": 2, "scheduler": pbt})
    assert forecast.sizes.training_step == Span(1000, 2000)
    assert (forecast.env_steps.exact, forecast.gradient_updates.exact) == (20_000, None)


@pytest.mark.parametrize("run", [run for run, cycle in CYCLES.items() if cycle != "offline"])
def test_every_online_algorithm_plans_its_limit(run):
    assert plan_for(run, "Pendulum-v1", stop={"timesteps_total": 12_345}).total_env_steps == 12_345
