from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rlrun
from tests.sessions import start

CONFIGS = Path(__file__).parents[1] / "configs"
NEED_DATA = {"cartpole-bc.yaml"}


def planned(name, *overrides):
    return rlrun.plan(CONFIGS / name, overrides=["config.seed=0", *overrides]).trials[0]


@pytest.mark.parametrize("name", sorted({file.name for file in CONFIGS.glob("*.yaml")} - NEED_DATA))
def test_each_file_plans_and_samples(name, ray_instance):
    trial = replace(planned(name).trial, stop={"episodes_total": 1, "timesteps_total": 5})
    assert 0 < start(trial).finish().counts.env_steps <= 5


def test_pong_plays_exactly_one_episode(ray_instance):
    driven = start(planned("cooperative-pong.yaml").trial).finish()
    (episode,) = driven.all("episodes")
    assert (driven.counts.episodes_started, driven.counts.env_steps) == (1, episode["length"])
    assert set(episode["agent_returns"]) == {"paddle_0", "paddle_1"}


def test_pong_updates_both_policies(ray_instance):
    small = ["config.num_workers=1", "config.num_envs_per_worker=2", "config.train_batch_size=80"]
    small += ["config.sgd_minibatch_size=16", "config.num_sgd_iter=1", "stop={timesteps_total: 80}"]
    driven = start(planned("cooperative-pong.yaml", *small).trial)
    driven.until(lambda report: report.counts.env_steps > 0, seconds=0.0)
    before, after = driven.session.learned_state().arrays, driven.finish().checkpoint.learned.arrays
    changed = {name.split("/")[0] for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"paddle_0", "paddle_1"} and driven.counts.env_steps == 80


@pytest.mark.parametrize(("mode", "episodes"), [("exact", 10), ("iteration", 80)])
def test_mpe_plays_the_episodes_of_its_plan(mode, episodes):
    plan = planned("mpe-spread.yaml", f"stop_mode={mode}")
    driven = start(plan.trial).finish()
    assert len(driven.all("episodes")) == plan.episodes == episodes
    assert driven.counts.env_steps == plan.env_steps == 25 * episodes
