import json
from pathlib import Path

import numpy as np
import pytest
from ray.tune.trainable import trainable

from rlrun.api.evaluation import evaluate
from rlrun.api.planning import plan
from rlrun.runs.checkpoint_store import write_checkpoint
from rlrun.runs.checkpoints import open_checkpoint
from tests.envs import read_tally
from tests.sessions import ENVS, experiment, resume, same_arrays, start, trial_of

pytestmark = pytest.mark.usefixtures("ray_instance")

OWN = str(Path(__file__).with_name("own_algorithms.py"))
DREAMER = {"model_size": "nano", "batch_size_B": 2, "batch_length_T": 8, "horizon_H": 2, "training_ratio": 4}
PPO = {"train_batch_size": 40, "minibatch_size": 20, "num_epochs": 1}
REPLAY = {
    "train_batch_size": 8,
    "rollout_fragment_length": 4,
    "num_steps_sampled_before_learning_starts": 12,
    "min_sample_timesteps_per_iteration": 0,
    "min_time_s_per_iteration": 0,
    "replay_buffer_config": {"capacity": 100},
}


def dreamer(stop, **config):
    return experiment("DreamerV3", stop=stop, **{**DREAMER, "rollout_fragment_length": 4, **config})


def own(name, stop, **config):
    return trial_of(f"{OWN}:{name}", stop=stop, **config)


def stored(driven, folder):
    write_checkpoint(folder, driven.checkpoint)
    return folder


@pytest.mark.parametrize(("workers", "continuous"), [(0, False), (2, True)])
def test_dreamer_spends_what_was_planned_also_across_a_resume(workers, continuous, tally, tmp_path):
    settings = {"num_env_runners": workers, "env_config": {"tally": tally, "continuous": continuous}}
    settings["observation_filter"] = "MeanStdFilter"
    (first_plan,) = plan(None, inline=dreamer({"timesteps_total": 27}, **settings)).trials
    (whole_plan,) = plan(None, inline=dreamer({"timesteps_total": 41}, **settings)).trials
    first = start(first_plan.trial).finish()
    assert read_tally(tally).steps == first.counts.env_steps == first_plan.forecast.env_steps.exact == 27
    assert first.counts.gradient_updates == first_plan.forecast.gradient_updates.exact > 0
    second = resume(first, whole_plan.trial).finish()
    assert read_tally(tally).steps == second.counts.env_steps == 41
    assert second.counts.gradient_updates == whole_plan.forecast.gradient_updates.exact
    assert not same_arrays(first.checkpoint.learned.arrays, second.checkpoint.learned.arrays)
    assert evaluate(stored(second, tmp_path / "last"), episodes=3, workers=1).env_steps == 30
    assert read_tally(tally).steps == 71


def test_a_budget_too_small_for_dreamers_buffer_ends_the_trial(tally):
    (planned,) = plan(None, inline=dreamer({"episodes_total": 1}, env_config={"tally": tally})).trials
    driven = start(planned.trial).finish()
    assert (driven.last.stopped_by, driven.counts.gradient_updates) == ("episodes_total", 0)
    assert read_tally(tally).steps == driven.counts.env_steps == 10


def test_dreamers_greedy_episodes_do_not_depend_on_the_number_of_envs(tmp_path):
    (planned,) = plan(None, inline={**dreamer({"timesteps_total": 4}), "env": "Pendulum-v1"}).trials
    folder = stored(start(planned.trial).finish(), tmp_path / "last")
    alone, together = (
        [one.return_ for one in evaluate(folder, episodes=3, num_envs=k, max_episode_steps=5).episodes]
        for k in (1, 3)
    )
    assert alone == pytest.approx(together, rel=1e-5)


@pytest.mark.parametrize("config", [{"num_env_runners": 2}, {"model_config": {"use_lstm": True}}], ids=str)
def test_a_subclass_keeps_its_training_step_and_its_state(config, tally, tmp_path, monkeypatch):
    monkeypatch.setattr(trainable, "DEFAULT_STORAGE_PATH", str(tmp_path / "ray_results"))
    trial = own(
        "Counted", {"num_env_steps_sampled_lifetime": 90}, **PPO, **config, env_config={"tally": tally}
    )
    first = start(trial).finish()
    assert (first.last.stopped_by, first.counts.env_steps, read_tally(tally).steps) == (
        "timesteps_total",
        90,
        90,
    )
    assert first.counts.gradient_updates >= 4
    second = resume(first, trial, {"calls": 4}).finish()
    assert (second.last.stopped_by, second.counts.env_steps, read_tally(tally).steps) == ("calls", 160, 160)
    assert second.all("iterations")[-1]["env_runners/episode_return_mean"] == 10
    assert evaluate(stored(second, tmp_path / "last"), episodes=2, workers=1).return_mean == 10
    assert not (tmp_path / "ray_results").exists()


@pytest.mark.parametrize("name", ["Replaying", "Soft"])
def test_replay_and_coefficients_outlast_a_checkpoint_on_disk(name, tmp_path):
    trial = own(name, {"timesteps_total": 24}, **REPLAY, env_config={"continuous": name == "Soft"})
    first = start(trial).finish()
    on_disk = open_checkpoint(stored(first, tmp_path / "last"))
    first.checkpoint.own.values.update(on_disk.read_own().values)
    second = resume(first, trial).until()
    assert same_arrays(second.session.learned_state().arrays, on_disk.read_learned().arrays)
    second.session.close()
    third = resume(first, trial, {"timesteps_total": 40})
    third.until()
    assert (
        third.session.trainer.learners["default_policy"].algorithm.local_replay_buffer.get_num_timesteps()
        == 40
    )
    third.session.close()
    assert (third.last.error, third.counts.gradient_updates) == (None, 8)
    json.dumps(third.checkpoint.learned.values)


def test_a_subclass_whose_learner_has_a_thread_learns_and_stops_on_the_step(tally):
    config = {"train_batch_size": 20, "rollout_fragment_length": 10, "min_time_s_per_iteration": 0}
    trial = own("Asynchronous", {"gradient_updates": 8}, **config, env_config={"tally": tally})
    first = start(trial).finish()
    assert first.last.stopped_by == "gradient_updates"
    steps = first.counts.env_steps + 25
    assert resume(first, trial, {"timesteps_total": steps}).finish().counts.env_steps == steps
    assert read_tally(tally).steps == steps


def test_the_same_seed_gives_the_same_weights():
    trial = own("Replaying", {"timesteps_total": 24}, **REPLAY)
    first, second = (start(trial).finish(seconds).checkpoint.learned.arrays for seconds in (0.25, 0))
    assert same_arrays(first, second)


@pytest.mark.parametrize(("stop", "steps"), [({"timesteps_total": 30}, 30), ({"episodes_total": 2}, 20)])
def test_an_algorithm_that_samples_for_ever_is_stopped_on_the_step(stop, steps, tally):
    driven = start(own("Insatiable", stop, env_config={"tally": tally})).finish()
    assert read_tally(tally).steps == driven.counts.env_steps == steps


def test_a_stop_request_ends_a_training_step_that_never_would():
    driven = start(own("Insatiable", {"timesteps_total": 10**9})).until(
        lambda report: report.counts.env_steps
    )
    driven.session.request_stop("signal")
    assert driven.finish().last.stopped_by == "signal"


def test_an_exploit_changes_weights_and_settings_in_place():
    donor = start(own("Counted", {"timesteps_total": 40}, **PPO, seed=1)).finish().checkpoint.learned
    driven = start(own("Counted", {"timesteps_total": 120}, **PPO, lr=0.1))
    driven.session.hold_at("timesteps_total", 80)
    driven.until(lambda report: report.held)
    driven.session.exploit(donor, {"lr": 0.0, "gamma": 0.5})
    driven.session.hold_at("timesteps_total", None)
    last = driven.finish().all("iterations")[-1]
    assert (last["calls"], last["lr_in_force"], last["timesteps_total"]) == (3, 0.0, 120)
    weights = [name for name in donor.arrays if "/module/" in name]
    assert weights and all(
        np.array_equal(donor.arrays[n], driven.checkpoint.learned.arrays[n]) for n in weights
    )


def test_a_failure_shows_the_users_own_line_and_keeps_the_count():
    driven = start(own("Broken", {"timesteps_total": 30})).until()
    driven.session.close()
    assert 'raise KeyError("my own mistake")' in driven.last.error
    assert driven.counts.env_steps == 5


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("OwnStep", {}, "a step() of its own"),
        ("Counted", {"sgd_minibatch_size": 4}, "no longer reads sgd_minibatch_size"),
        ("Counted", {"num_learners": 2}, "num_learners above 1"),
        ("Counted", {"env": f"{ENVS}:Relay"}, "one agent"),
        ("Counted", {"stop": {"cals": 3}}, "The stop cals is in no result"),
    ],
)
def test_what_cannot_be_honoured_is_refused(name, changes, message):
    driven = start(trial_of(f"{OWN}:{name}", **PPO, **changes)).until()
    driven.session.close()
    assert message in driven.last.error


def test_a_misspelt_key_is_pointed_out():
    (notice,) = start(own("Insatiable", {"timesteps_total": 1}, gama=0.5)).finish().all("notices")
    assert "gama" in notice.message and "gamma" in notice.message
