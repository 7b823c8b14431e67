"""The classic vocabulary keeps its meaning."""

import shlex

import pytest

from rlrun.experiment.algorithms import OFFLINE
from rlrun.experiment.defaults import CHANGED, CHANGED_SINCE_EARLY, defaults_of
from rlrun.experiment.rules import Section
from rlrun.experiment.vocabulary import CONFIG
from rlrun.notices import UserError
from tests.experiment.reading import config_of, loaded, refusal, warnings_of

TWINS = [
    (
        "PPO",
        {"num_workers": 4, "num_envs_per_worker": 8},
        {"num_env_runners": 4, "num_envs_per_env_runner": 8},
    ),
    ("PPO", {"sample_batch_size": 20}, {"rollout_fragment_length": 20}),
    ("PPO", {"timesteps_per_iteration": 25_000}, {"min_sample_timesteps_per_iteration": 25_000}),
    ("PPO", {"sgd_minibatch_size": 64, "num_sgd_iter": 3}, {"minibatch_size": 64, "num_epochs": 3}),
    ("PPO", {"lambda": 0.9, "min_iter_time_s": 2}, {"lambda_": 0.9, "min_time_s_per_iteration": 2}),
    ("PPO", {"lr_schedule": [[0, 1e-3], [1e6, 0]]}, {"lr": [[0, 1e-3], [1_000_000, 0]]}),
    ("PPO", {"lr_schedule": [[10, 0.2], [20, 0.1]]}, {"lr": [[0, 0.1], [9, 0.1], [10, 0.2], [20, 0.1]]}),
    ("PPO", {"entropy_coeff_schedule": [[0, 0.1]]}, {"entropy_coeff": 0.1}),
    ("PPO", {"vf_share_layers": True}, {"model_config": {"vf_share_layers": True}}),
    ("PPO", {"model": {"post_fcnet_hiddens": [8]}}, {"model_config": {"head_fcnet_hiddens": [8]}}),
    (
        "PPO",
        {"model": {"lstm_use_prev_action_reward": True}},
        {"model_config": {"lstm_use_prev_action": True, "lstm_use_prev_reward": True}},
    ),
    (
        "PPO",
        {"evaluation_num_episodes": 3, "evaluation_num_workers": 1},
        {"evaluation_duration": 3, "evaluation_num_env_runners": 1},
    ),
    ("PPO", {"recreate_failed_workers": False}, {"max_num_env_runner_restarts": 0}),
    ("PPO", {"observation_filter": "ConcurrentMeanStdFilter"}, {"observation_filter": "MeanStdFilter"}),
    (
        "DQN",
        {
            "exploration_config": {
                "epsilon_schedule": {"type": "PiecewiseSchedule", "endpoints": [[0, 1], [5, 0]]}
            }
        },
        {"epsilon": [[0, 1], [5, 0]]},
    ),
    ("IMPALA", {"num_gpus": 2, "_fake_gpus": True}, {"num_gpus": 0}),
    (
        "DQN",
        {"buffer_size": 99, "prioritized_replay": False, "learning_starts": 7},
        {
            "replay_buffer_config": {"capacity": 99, "type": "EpisodeReplayBuffer"},
            "num_steps_sampled_before_learning_starts": 7,
        },
    ),
    (
        "DQN",
        {"replay_buffer_config": {"prioritized_replay_alpha": 0.5}},
        {"replay_buffer_config": {"alpha": 0.5}},
    ),
    ("DQN", {"exploration_config": {"epsilon_timesteps": 500}}, {"epsilon": [[0, 1], [500, 0.02]]}),
    (
        "DQN",
        {"exploration_config": {"warmup_timesteps": 10, "epsilon_timesteps": 20, "final_epsilon": 0}},
        {"epsilon": [[0, 1], [10, 1], [30, 0]]},
    ),
    (
        "DQN",
        {"schedule_max_timesteps": 2_000_000, "exploration_fraction": 0.1, "exploration_final_eps": 0.01},
        {"epsilon": [[0, 1], [200_000, 0.01]]},
    ),
    ("DQN", {"exploration_config": {"type": "SoftQ", "temperature": 0.5}}, {"exploration_temperature": 0.5}),
    (
        "DQN",
        {"hiddens": [8], "model": {"post_fcnet_hiddens": [4]}},
        {"model_config": {"head_fcnet_hiddens": [4, 8]}},
    ),
    ("SAC", {"n_step": 3, "rollout_fragment_length": 1}, {"n_step": 3, "rollout_fragment_length": 3}),
    (
        "SAC",
        {
            "optimization": {
                "actor_learning_rate": 0.1,
                "critic_learning_rate": 0.2,
                "entropy_learning_rate": 0.3,
            }
        },
        {"actor_lr": 0.1, "critic_lr": 0.2, "alpha_lr": 0.3},
    ),
    (
        "SAC",
        {
            "Q_model": {"hidden_layer_sizes": [4], "hidden_activation": "relu"},
            "policy_model": {"fcnet_hiddens": [8]},
        },
        {"model_config": {"critic_hiddens": [4], "critic_activation": "relu", "fcnet_hiddens": [8]}},
    ),
    (
        "SAC",
        {"policy_model": {"fcnet_hiddens": [8]}},
        {"model_config": {"critic_hiddens": [256, 256], "fcnet_hiddens": [8]}},
    ),
]


@pytest.mark.parametrize(("run", "classic", "modern"), TWINS)
def test_a_classic_file_and_its_modern_twin_give_the_same_trial(run, classic, modern):
    assert loaded(run, **classic).trials == loaded(run, **modern).trials
    assert config_of(run, **classic) != config_of(run) or run == "IMPALA"


def test_the_keys_beside_config_are_translated():
    top = {"checkpoint_freq": 10, "keep_checkpoints_num": 3, "local_dir": "results", "repeat": 2}
    experiments = loaded(top={**top, "failure_config": {"max_failures": 4}})
    [trial, _] = experiments.trials
    assert (trial.checkpoint_frequency, trial.checkpoints_to_keep, trial.max_failures) == (10, 3, 4)
    assert experiments.storage_path == "results"


SAMPLES = (7, 0.25, True, False, [3], [[0, 0.5], [10, 0.25]], "relu", "orthogonal_", {"type": "SoftQ"})


def test_no_key_is_silently_ignored(write):
    """Each value of each key is refused, changes the trial, or gets a notice at that key."""
    data = {"input": str(write("", "0.parquet"))}
    silent = []
    for name, rules in CONFIG.rules.items():
        section, _, key = name.rpartition(".")
        run = next(
            run for run in rules[0].on if not section or isinstance(CONFIG.rule(section, run), Section)
        )
        base = data if run in OFFLINE and not name.startswith("input") else {}
        plain = loaded(run, **data if run in OFFLINE else {}).resolved
        for value in SAMPLES:
            typed = {section: {key: value}} if section else {name: value}
            try:
                experiments = loaded(run, **base, **typed)
            except UserError:
                continue
            noticed = any(
                n.place and key in n.place.key and n.code != "changed-defaults" for n in experiments.notices
            )
            if not noticed and experiments.resolved == plain:
                silent.append((name, value))
    # These ask, in other words, for what holds anyway.
    assert silent == [
        ("restart_failed_env_runners", True),
        ("_fake_gpus", False),
        ("recreate_failed_workers", True),
        ("recreate_failed_env_runners", True),
        ("enable_rl_module_and_learner", True),
        ("enable_env_runner_and_connector_v2", True),
    ]


@pytest.mark.parametrize(
    ("run", "config", "loser", "name", "value"),
    [
        ("PPO", {"lr": 0.5, "lr_schedule": [[0, 0.1], [9, 0]]}, "lr", "lr", [[0, 0.1], [9, 0]]),
        (
            "PPO",
            {"model": {"vf_share_layers": False}, "vf_share_layers": True},
            "model.vf_share_layers",
            "model_config",
            {"vf_share_layers": True},
        ),
        ("SAC", {"lr_schedule": [[0, 0.1], [9, 0]]}, "lr_schedule", "actor_lr", 3e-5),
    ],
)
def test_classic_precedence_is_followed_with_a_warning(run, config, loser, name, value):
    experiments = loaded(run, **config)
    assert experiments.trials[0].config[name] == value
    assert [notice.place.key for notice in warnings_of(experiments)] == [f"config.{loser}"]


@pytest.mark.parametrize(
    ("run", "config", "words"),
    [
        ("A2C", {}, "--set run=PPO"),
        ("td3", {"smooth_target_policy": True}, "--set run=SAC"),
        ("APEX", {}, "--set run=DQN"),
        ("PPO", {"model": {"custom_model": "mine"}}, "rl_module_spec"),
        ("PPO", {"exploration_config": {"type": "Curiosity", "eta": 1}}, "no longer has"),
        ("DQN", {"noisy": True}, "epsilon"),
        ("DQN", {"exploration_config": {"final_epsilom": 0}}, "Did you mean final_epsilon?"),
        ("DQN", {"buffer_size": 5, "replay_buffer_config": {"capacity": 6}}, "disagrees"),
    ],
)
def test_what_is_gone_is_refused_with_the_fix(run, config, words):
    assert words in refusal(run, **config).message


@pytest.mark.parametrize("run", ["PPO", "APPO", "DQN", "R2D2", "SAC"])
def test_one_warning_lists_the_changed_defaults_and_its_options_restore_them(run):
    [warning] = loaded(run, timesteps_per_iteration=1000).notices
    overrides = shlex.split(warning.message.splitlines()[-1])[1::2]
    restored = loaded(run, timesteps_per_iteration=1000, overrides=overrides)
    assert restored.notices == ()
    for name, (classic, today) in (CHANGED.get(run, {}) | CHANGED_SINCE_EARLY.get(run, {})).items():
        section, _, key = name.rpartition(".")
        config = restored.trials[0].config
        assert (config[section] if section else config)[key] == classic
        assert defaults_of(run).get(name, today) == today


def test_a_modern_file_gets_no_such_warning():
    assert loaded("SAC", num_env_runners=1, framework="torch").notices == ()
