import pytest

from tests.experiment.reading import loaded, refusal


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("num_env_steps_sampled_lifetime", "timesteps_total"),
        ("env_runners/num_env_steps_sampled_lifetime", "timesteps_total"),
        ("info/num_steps_sampled", "timesteps_total"),
        ("env_runners/num_episodes_lifetime", "episodes_total"),
        ("sampler_results/episode_reward_mean", "episode_reward_mean"),
        ("env_runners/episode_return_mean", "episode_reward_mean"),
        ("evaluation/env_runners/episode_return_mean", "evaluation/episode_reward_mean"),
        ("evaluation/sampler_results/episode_reward_mean", "evaluation/episode_reward_mean"),
        ("evaluation/success_rate", "evaluation/success_rate"),
        ("env_runners/module_episode_returns_mean/default_policy", "policy_reward_mean/default_policy"),
        ("info/learner/default_policy/learner_stats/entropy", "learners/default_policy/entropy"),
        ("learners/__all_modules__/num_env_steps_trained_lifetime", "num_env_steps_trained"),
    ],
)
def test_each_spelling_gives_the_same_stop(typed, key):
    assert loaded(top={"stop": {typed: 5}}, evaluation_interval=1).trials[0].stop == {key: 5}


def test_a_stop_may_be_nested_as_results_are():
    stop = {"env_runners": {"episode_return_mean": -0.5}}
    assert loaded(top={"stop": stop}).trials[0].stop == {"episode_reward_mean": -0.5}


@pytest.mark.parametrize(
    ("stop", "words"),
    [
        ({"episode_reward_meen": 5}, "Did you mean episode_reward_mean?"),
        ({"evaluation/episode_reward_mean": 5}, "evaluation_interval"),
        ({"custom_metrics/goals": 5}, "callbacks"),
        ({"learners/default_policy/entropi": 5}, "Did you mean entropy?"),
        ({"learners/left/entropy": 5}, "default_policy"),
        ({"agent_reward_mean/left": 5}, "one agent"),
        ({"trained_samples_total": 5}, "offline"),
        ({"timesteps_total": 0}, "1 or more"),
        ({"timesteps_total": 10.5}, "whole number"),
        ({"time_total_s": -1}, "above 0"),
        ({"timesteps_total": 5, "num_env_steps_sampled_lifetime": 6}, "disagrees"),
    ],
)
def test_a_stop_that_cannot_work_is_refused(stop, words):
    assert words in refusal(top={"stop": stop}).message
