"""The plan's bounds, and not only its exact counts, against real training."""

import random

import pytest

from rlrun.api.planning import plan
from tests.envs import read_tally
from tests.sessions import experiment, start


def random_experiment(rng, tally):
    run = rng.choice(["PPO", "PPO", "DQN", "IMPALA"])
    env, length = rng.choice([("Counting", 7), ("Counting", 7), ("Relay", 6), ("Turns", 5)])
    limits = {
        "timesteps_total": 150,
        "episodes_total": 11,
        "agent_timesteps_total": 99,
        "training_iteration": 3,
    }
    optional = {
        "num_envs_per_env_runner": rng.choice([2, 3, 5]),
        "rollout_fragment_length": rng.choice([4, 10]),
        "min_sample_timesteps_per_iteration": rng.choice([50, 130]),
        "batch_mode": "complete_episodes",
        "count_steps_by": "agent_steps",
        "evaluation_interval": 2,
    }
    config = {"min_sample_timesteps_per_iteration": 0, "evaluation_duration": 2, "graph_capture": False}
    config |= {key: value for key, value in optional.items() if rng.random() < 0.35}
    if env != "Counting":
        config["policies"] = "independent"
    top = {"stop_mode": rng.choice(["exact", "iteration"])}
    if rng.random() < 0.2:
        top["max_total_timesteps"] = 120
    stop = dict(rng.sample(sorted(limits.items()), rng.choice([1, 1, 2])))
    env_config = {"tally": str(tally), **({"length": length} if env == "Counting" else {})}
    return experiment(run, env, stop=stop, top=top, env_config=env_config, **config), length


@pytest.mark.parametrize("seed", range(40))
def test_what_a_run_spends_lies_within_the_plan(seed, tmp_path):
    rng, tally = random.Random(seed), tmp_path / "tally"
    settings, length = random_experiment(rng, tally)
    plans = [plan(None, inline=settings, **more) for more in ({}, {"episode_length": length, "probe": True})]
    tally.unlink()
    first = plans[0].trials[0]
    counts = start(first.trial, step_cap=first.step_cap).finish().counts
    assert read_tally(tally).steps == counts.all_env_steps
    for forecast in (one.trials[0].forecast for one in plans):
        for name in ("env_steps", "episodes", "iterations", "gradient_updates", "evaluation_env_steps"):
            span, real = getattr(forecast, name), getattr(counts, name)
            assert span.low <= real <= (real if span.high is None else span.high), (name, settings)
