"""Seeds, pauses, resumes and exploits: what may change the weights, and what may not."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rlrun.runs.records import State
from tests.envs import read_tally
from tests.sessions import resume, same_arrays, start, train, trial_of

RANDOM_ENV = {"env": "AnySpaces", "num_envs_per_env_runner": 2}
FILTERED = {"observation_filter": "MeanStdFilter"}


def learned(driven):
    return driven.checkpoint.learned.arrays


@pytest.mark.parametrize(
    ("run", "workers"), [("PPO", 0), ("PPO", 3), ("DQN", 0), ("SAC", 2), ("R2D2", 0), ("APPO", 0)]
)
def test_the_seed_fixes_the_weights_whatever_the_pauses(run, workers, ray_instance):
    trial = trial_of(run, num_env_runners=workers, **RANDOM_ENV, **FILTERED)
    first = learned(start(trial).finish())
    assert same_arrays(first, learned(start(trial).finish(seconds=0.0)))
    assert not same_arrays(first, learned(start(replace(trial, seed=1)).finish()))


@pytest.mark.parametrize("run", ["PPO", "DQN", "SAC"])
@pytest.mark.parametrize(
    "change",
    [{"min_sample_timesteps_per_iteration": 150}, {"evaluation_interval": 1, "evaluation_duration": 2}],
)
def test_neither_iterations_nor_evaluation_change_what_is_learned(run, change):
    plain = {**RANDOM_ENV, **FILTERED, "min_sample_timesteps_per_iteration": 40}
    assert same_arrays(learned(train(run, **plain)), learned(train(run, **{**plain, **change})))


def test_the_filter_has_seen_every_worker_s_steps(ray_instance):
    driven = train(env_config={"length": 10}, num_env_runners=2, stop={"timesteps_total": 640}, **FILTERED)
    count, mean, _ = learned(driven)["default_policy/filter"]
    assert count[0] == 640 and mean[:2] == pytest.approx([0.45, 1.0])


def test_no_two_sub_envs_share_a_seed(ray_instance):
    driven = train(
        env_config={"lengths": list(range(1, 400))},
        num_env_runners=3,
        num_envs_per_env_runner=2,
        stop={"episodes_total": 6},
    )
    assert len({episode["length"] for episode in driven.all("episodes")}) == 6


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("run", ["PPO", "DQN", "SAC", "APPO"])
def test_a_stop_loses_no_step_and_no_update(run, workers, tally, ray_instance):
    sizes = {"num_env_runners": workers, "num_envs_per_env_runner": 2, "stop": {"timesteps_total": 330}}
    trial = trial_of(run, env_config={"tally": tally}, **sizes)
    driven = start(trial)
    for steps in (21, 150, 290):
        driven.until(lambda report, steps=steps: report.counts.env_steps >= steps, seconds=0.0)
        driven.session.request_stop("signal")
        driven.finish()
        assert driven.last.stopped_by == "signal"
        assert read_tally(tally).steps == driven.checkpoint.counts.env_steps
        driven = resume(driven, trial)
    driven.finish()
    assert read_tally(tally).steps == driven.counts.env_steps == 330
    assert driven.counts.gradient_updates == train(run, **sizes).counts.gradient_updates


def test_a_stop_undoes_a_long_update_and_the_resume_makes_it():
    trial = trial_of(stop={"timesteps_total": 64})
    driven = start(trial)
    driven.advance()
    untrained = driven.session.learned_state().arrays
    driven.until(lambda report: report.counts.gradient_updates == 2, seconds=0.0).session.request_stop(
        "signal"
    )
    assert same_arrays(learned(driven.finish()), untrained) and driven.counts.gradient_updates == 0
    assert resume(driven, trial).finish().counts.gradient_updates == 4


@pytest.mark.parametrize("run", ["PPO", "DQN", "R2D2", "SAC", "TQC", "APPO"])
def test_a_resume_restores_all_state(run):
    trial = trial_of(run, env_config={"continuous": run == "TQC"}, **FILTERED)
    first = start(trial).finish()
    again = resume(first, trial).finish()
    for part in ("learned", "own"):
        saved, restored = getattr(first.checkpoint, part), getattr(again.checkpoint, part)
        assert same_arrays(saved.arrays, restored.arrays) and saved.values == restored.values
    longer = resume(first, trial, stop={"timesteps_total": 400}).finish()
    assert longer.counts.env_steps == 400 and longer.counts.gradient_updates > first.counts.gradient_updates


def test_episodes_cut_by_a_stop_are_replaced(tally):
    trial = trial_of(
        stop={"episodes_total": 9}, env_config={"tally": tally, "length": 20}, num_envs_per_env_runner=3
    )
    driven = start(trial).until(lambda report: report.counts.env_steps > 70, seconds=0.0)
    driven.session.request_stop("signal")
    assert resume(driven.finish(), trial).finish().counts.episodes == read_tally(tally).ends == 9


@pytest.mark.parametrize("run", ["PPO", "APPO"])
def test_a_dead_worker_is_replaced_and_the_stop_stays_exact(run, tally, ray_instance):
    import ray

    driven = start(
        trial_of(run, stop={"timesteps_total": 600}, env_config={"tally": tally}, num_env_runners=2)
    )
    driven.until(lambda report: report.counts.env_steps > 100, seconds=0.0)
    ray.kill(driven.session.trainer.sampler.hands[0]._actor)
    counts = driven.finish().counts
    assert counts.env_steps == 600 <= read_tally(tally).steps <= 600 + counts.lost_env_steps
    assert [notice.code for notice in driven.all("notices")] == ["worker-died"]


def test_epsilon_follows_the_steps_inside_an_iteration():
    driven = train(
        "DQN",
        "CartPole-v1",
        epsilon=[[0, 1.0], [100, 1.0], [101, 0.0]],
        lr=0.0,
        min_sample_timesteps_per_iteration=1000,
    )
    buffer = driven.session.trainer.cycle.buffers["default_policy"]
    steps = buffer.links["next"][: len(buffer)] >= 0
    taken = buffer.columns["actions"][: len(buffer)][steps]
    policy = driven.session.trainer.policies.policies["default_policy"]
    greedy = policy.pick({"obs": buffer.columns["obs"][: len(buffer)][steps]}, explore=False, clock=0)[
        "actions"
    ]
    assert 30 < (taken[:100] != greedy[:100]).sum() < 70 and (taken[101:] == greedy[101:]).all()


MUTATIONS = {
    "PPO": {
        "lr": 0.02,
        "gamma": 0.5,
        "lambda_": 0.3,
        "clip_param": 1e-4,
        "vf_clip_param": 0.1,
        "vf_loss_coeff": 0.0,
        "entropy_coeff": 0.5,
        "kl_target": 1e-12,
        "grad_clip": 1e-9,
        "num_epochs": 3,
        "minibatch_size": 16,
        "train_batch_size": 96,
    },
    "DQN": {
        "lr": 0.02,
        "gamma": 0.5,
        "tau": 0.5,
        "target_network_update_freq": 1000,
        "n_step": 3,
        "train_batch_size": 8,
        "training_intensity": 8,
        "grad_clip": 1e-9,
    },
    "SAC": {
        "actor_lr": 0.02,
        "critic_lr": 0.02,
        "alpha_lr": 0.02,
        "gamma": 0.5,
        "tau": 0.5,
        "target_entropy": 3.0,
        "n_step": 3,
        "train_batch_size": 8,
    },
}


@pytest.mark.parametrize(("run", "key"), [(run, key) for run, keys in MUTATIONS.items() for key in keys])
def test_after_an_exploit_a_member_learns_as_a_fresh_learner_with_the_new_value_does(run, key, monkeypatch):
    monkeypatch.setattr("rlrun.training.learner.UPDATES_BEFORE_CAPTURE", 1)
    config = {"env": "AnySpaces", **FILTERED, **({"target_network_update_freq": 1} if run == "DQN" else {})}
    trial, change = trial_of(run, **config), {key: MUTATIONS[run][key]}
    donor = start(replace(trial, seed=5, stop={"timesteps_total": 128})).finish().checkpoint.learned

    def next_step(change, *, fresh):
        member = start(trial)
        member.session.hold_at("timesteps_total", 64)
        member.until(lambda report: report.held)
        trainer = member.session.trainer
        member.session.exploit(donor, change)
        assert same_arrays(member.session.learned_state().arrays, donor.arrays)
        if fresh:
            policy, old = trainer.policies.policies["default_policy"], trainer.learners["default_policy"]
            state, weights = old.state(), trainer.policies.weights()
            policy.config = trainer.trial.config
            for name in [name for name, _ in policy.module.named_children() if "target" in name]:
                delattr(policy.module, name)
            trainer.learners["default_policy"] = type(old)(trainer.trial, policy)
            trainer.learners["default_policy"].load(State(values=state.values, arrays=state.arrays))
            trainer.policies.load(weights)
        torch.manual_seed(0)
        member.session.hold_at("timesteps_total", 72)
        return member.until(lambda report: report.held).session.learned_state().arrays

    mutated = next_step(change, fresh=False)
    assert same_arrays(mutated, next_step(change, fresh=True))
    assert not same_arrays(mutated, next_step({}, fresh=False))


def test_an_exploit_keeps_the_member_s_own_and_ranks_it_on_new_episodes_only(tally):
    member = start(trial_of("DQN", env_config={"tally": tally, "length": 30}))
    member.session.hold_at("timesteps_total", 70)
    assert member.until(lambda report: report.held).last.held["timesteps_total"] == 72
    stored = len(member.session.trainer.cycle.buffers["default_policy"])
    member.session.exploit(train("DQN", seed=3).checkpoint.learned, {"lr": 0.1})
    assert len(member.session.trainer.cycle.buffers["default_policy"]) == stored
    member.session.hold_at("timesteps_total", 100)
    held = member.until(lambda report: report.held).last.held
    assert (held["episodes_total"], held["episode_reward_mean"]) == (3, None)
    member.session.hold_at("timesteps_total", None)
    assert member.finish().last.episode_return_mean == 30
    assert (read_tally(tally).built, read_tally(tally).steps) == (1, 200)


def test_a_member_that_was_stopped_while_it_waited_waits_there_again():
    trial = trial_of()
    member = start(trial)
    member.session.hold_at("timesteps_total", 64)
    member.until(lambda report: report.held).session.request_stop("signal")
    member = resume(member.finish(), trial)
    member.session.hold_at("timesteps_total", 64)
    assert member.until(lambda report: report.held).counts.env_steps == 64


def test_only_the_policies_to_train_change():
    driven = start(trial_of("PPO", "Turns", policies="independent", policies_to_train=["a"]))
    driven.advance()
    before, after = driven.session.learned_state().arrays, learned(driven.finish())
    assert {name.split("/")[0] for name in before if not np.array_equal(before[name], after[name])} == {"a"}
    result = driven.all("iterations")[-1]
    assert (result["policy_reward_mean/a"], result["agent_reward_mean/b"]) == (
        1 + 20 + 3 + 40 + 5,
        10 + 2 + 30 + 4 + 50,
    )
