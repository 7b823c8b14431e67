import json

import pytest

from rlrun.rollout.fragment import under
from tests.sessions import resume, same_arrays, start, train, trial_of

OWN = "tests.policy.own_code"
CLOCK = f"{OWN}.Clock"


def test_hooks_are_called_in_rllibs_order(seen):
    settings = {"horizon": 2, "evaluation_interval": 1, "evaluation_duration": 1, "gamma": 0.5}
    trial = trial_of(stop={"timesteps_total": 3}, callbacks=f"{OWN}:Noting", **settings)
    driven = start(trial).finish()
    episode = ["created False", "start 0", "step 1", "step 2", "end False True"]
    assert seen == [
        *("env 1 False", "init 0.5", *episode, *episode[:3], "sample [2, 1]"),
        *("evaluate", "env 1 True", *episode, "evaluated 2.0", "result 1 3"),
    ]
    seen.clear()
    resume(driven, trial).finish()
    assert seen == ["env 1 False", "init 0.5", "loaded 1"]


@pytest.mark.parametrize(
    ("run", "env", "settings"),
    [
        ("PPO", "AnySpaces", {"env_config": {"observations": "dict", "actions": "dict"}}),
        ("PPO", "counting_vector", {"num_envs_per_env_runner": 4, "model_config": {"use_lstm": True}}),
        ("APPO", "Relay", {}),
        ("DQN", "Turns", {"horizon": 4}),
        ("SAC", "Counting", {"env_config": {"continuous": True}}),
    ],
)
def test_watching_changes_nothing_that_is_learned(run, env, settings, seen):
    plain = train(run, env, stop={"timesteps_total": 70}, **settings)
    watchers = {"callbacks": f"{OWN}:Noting", "on_episode_end": f"{OWN}:note_episode"}
    watched = train(run, env, stop={"timesteps_total": 70}, **watchers, **settings)
    assert same_arrays(plain.checkpoint.learned.arrays, watched.checkpoint.learned.arrays)
    ended = [item for item in seen if not isinstance(item, str)]
    # RLlib leaves out of an episode's return what an agent was paid before its first move.
    early_pay = 10 * (env == "Turns")
    assert [(episode.env_steps(), episode.get_return() + early_pay) for episode in ended] == [
        (record["length"], pytest.approx(record["return"])) for record in plain.all("episodes")
    ]


def test_a_hook_that_is_never_called_and_a_stop_that_is_not_logged_are_warned_of():
    driven = train(stop={"custom_metrics/retrun": 1, "timesteps_total": 200}, callbacks=f"{OWN}:Measuring")
    hook, stop = (notice.message for notice in driven.all("notices"))
    assert "on_postprocess_trajectory, which is never called" in hook
    assert "custom_metrics/retrun cannot fire" in stop and "custom_metrics/return" in stop


def test_on_train_result_edits_the_result_and_ends_the_trial():
    driven = train(on_train_result=f"{OWN}:edit_result")
    assert [result["episode_reward_mean"] for result in driven.all("iterations")] == [-1.0, -1.0]
    assert (driven.last.stopped_by, driven.checkpoint.counts.env_steps) == ("done", 128)


def test_a_callback_gives_an_opponent_the_learners_weights():
    settings = {"policies": "independent", "policies_to_train": ["a"]}
    weights = train(
        env="Turns", on_train_result=f"{OWN}:copy_to_opponent", **settings
    ).checkpoint.learned.arrays
    assert same_arrays(under("a/weights/", weights), under("b/weights/", weights))


def test_an_offline_trial_calls_the_hooks_that_it_has(seen, tmp_path):
    step = {"obs": [[0.0] * 3], "new_obs": [[0.0] * 3], "actions": [1], "rewards": [1.0], "dones": [True]}
    (data := tmp_path / "steps.json").write_text(json.dumps({"type": "SampleBatch", **step}))
    train("BC", stop={"training_iteration": 1}, input=str(data), callbacks=f"{OWN}:Noting", gamma=0.5)
    assert seen == ["init 0.5", "result 1 0"]


def test_on_sample_end_edits_what_is_learned_from():
    driven = train("DQN", stop={"timesteps_total": 10}, on_sample_end=f"{OWN}:wipe_rewards")
    assert not driven.session.trainer.cycle.buffers["default_policy"].columns["rewards"][:10].any()
    assert driven.last.episode_return_mean == 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"on_algorithm_init": f"{OWN}:want_more"}, "`algorithm` has no `learner_group`. It has: config,"),
        ({"on_algorithm_init": f"{OWN}:set_learning_rate"}, "cannot change config.lr"),
        ({"on_train_result": f"{OWN}:edit_count"}, "changed timesteps_total"),
        ({"callbacks": f"{OWN}:edit_count"}, "is no subclass of RLlibCallback"),
    ],
)
def test_what_a_callback_cannot_do_is_named(settings, message):
    assert message in start(trial_of(**settings)).until().last.error
