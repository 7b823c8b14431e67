"""Users' code with and without workers. These tests share one Ray instance."""

import numpy as np
import pytest
from ray.rllib.utils.filter import RunningStat

from rlrun.experiment.load import load_experiments
from tests.envs import read_tally
from tests.sessions import experiment, resume, start, train, trial_of

OWN = "tests.policy.own_code"
CLOCK = f"{OWN}.Clock"
FILTER = "ray.rllib.connectors.env_to_module:MeanStdFilter"
pytestmark = pytest.mark.usefixtures("ray_instance")


def filter_stats(driven):
    state = driven.session.trainer.policies.user_code.connectors.pieces[-1].get_state()
    return {agent: RunningStat.from_state(own["running_stats"][0]) for agent, own in state.items()}


@pytest.mark.parametrize("workers", [0, 2])
def test_the_filter_has_each_observation_once_and_the_budget_is_exact(workers, tally):
    settings = {"env_to_module_connector": f"{OWN}:filter_second", "num_env_runners": workers}
    settings |= {"evaluation_interval": 1, "evaluation_duration": 2}
    driven = train(stop={"episodes_total": 30}, env_config={"tally": tally}, **settings)
    assert driven.counts.env_steps == 300
    assert read_tally(tally).steps == 300 + driven.counts.evaluation_env_steps > 300
    stats, times = filter_stats(driven)[None], np.tile(np.arange(11) / 10, 30)
    assert stats.n == 330
    assert (stats.mean[0], stats.var[0]) == pytest.approx((times.mean(), times.var(ddof=1)))


def test_a_filter_is_merged_for_each_agent_whatever_their_spaces():
    driven = train(
        env="Relay", stop={"episodes_total": 24}, env_to_module_connector=FILTER, num_env_runners=2
    )
    found = {agent: (stats.n, stats.mean[0]) for agent, stats in filter_stats(driven).items()}
    expected = {"early": (72, 1.0), "steady": (168, 3.0), "late": (96, 4.5)}
    assert found == {agent: pytest.approx(pair) for agent, pair in expected.items()}


def test_a_filter_goes_on_after_a_resume():
    trial = trial_of(stop={"episodes_total": 10}, env_to_module_connector=FILTER)
    resumed = resume(start(trial).finish(), trial, {"episodes_total": 15}).finish()
    assert filter_stats(resumed)[None].n == 15 * 11


@pytest.mark.parametrize("workers", [0, 3])
def test_logged_values_are_results_and_stops(workers, tally):
    settings = {"num_env_runners": workers, "evaluation_interval": 1, "evaluation_duration": 2}
    env_config = {"tally": tally, "lengths": [3, 7]}
    driven = train(
        stop={"env_runners/steps": 100}, callbacks=f"{OWN}:Measuring", env_config=env_config, **settings
    )
    first, last = driven.all("iterations")
    assert driven.last.stopped_by == "custom_metrics/steps"
    assert last["custom_metrics/steps"] == 128 == read_tally(tally).steps - driven.counts.evaluation_env_steps
    assert first["custom_metrics/return"] == pytest.approx(first["episode_reward_mean"])
    assert last["custom_metrics/length/most"] == 7
    assert last["custom_metrics/evaluation/return"] == last["evaluation/episode_reward_mean"]


@pytest.mark.parametrize(("workers", "indices"), [(0, 0), (3, 6)])
def test_a_curriculum_reaches_every_env(workers, indices):
    settings = {"num_env_runners": workers, "num_envs_per_env_runner": 2, "train_batch_size": 60}
    own = {"on_train_result": f"{OWN}:raise_pay", "module_to_env_connector": f"{OWN}:AlwaysOne"}
    settings |= {"evaluation_interval": 2, "evaluation_duration": 1}
    driven = train(env=CLOCK, stop={"training_iteration": 2}, **own, **settings)
    assert [episode["return"] for episode in driven.all("episodes")] == [10.0] * 12 + [100.0] * 12
    last = driven.all("iterations")[-1]
    assert (last["custom_metrics/workers"], last["evaluation/episode_reward_mean"]) == (indices, 100.0)


@pytest.mark.parametrize("name", ["clock-by-tune", "ClockByGymnasium-v0"])
def test_registered_names_work_in_workers(name):
    inline = experiment(env_config={"pay": 0.0}, num_env_runners=1) | {"env": name, "imports": [OWN]}
    driven = start(load_experiments(None, inline=inline).trials[0]).finish()
    assert [episode["return"] for episode in driven.all("episodes")] == [0.0] * 40
