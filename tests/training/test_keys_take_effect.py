"""A classic key changes what is learned, and in the same way as today's name for it."""

from functools import cache

import numpy as np
import pytest
import yaml

from rlrun.experiment.load import load_experiments
from tests.sessions import ENVS, same_arrays, start, train

BASES = {
    "PPO": "{num_workers: 0, train_batch_size: 256}",
    "DQN": "{train_batch_size: 16, rollout_fragment_length: 4, learning_starts: 40}",
    "SAC": "{rollout_fragment_length: 16, learning_starts: 40}",
    "IMPALA": "{num_workers: 0, train_batch_size: 50}",
}
TWINS = [
    ("PPO", "num_envs_per_worker: 2", "num_envs_per_env_runner: 2"),
    ("PPO", "sample_batch_size: 32", "rollout_fragment_length: 32"),
    ("PPO", "sgd_minibatch_size: 32", "minibatch_size: 32"),
    ("PPO", "num_sgd_iter: 3", "num_epochs: 3"),
    ("PPO", "lambda: 0.5", "lambda_: 0.5"),
    ("PPO", "lr_schedule: [[0, 0.01], [500, 0]]", "lr: [[0, 0.01], [500, 0]]"),
    ("PPO", "entropy_coeff_schedule: [[0, 0.5], [500, 0]]", "entropy_coeff: [[0, 0.5], [500, 0]]"),
    ("PPO", "vf_share_layers: true", "model_config: {vf_share_layers: true}"),
    ("PPO", "model: {fcnet_activation: relu}", "model_config: {fcnet_activation: relu}"),
    ("PPO", "model: {post_fcnet_hiddens: [4]}", "model_config: {head_fcnet_hiddens: [4]}"),
    ("PPO", "observation_filter: ConcurrentMeanStdFilter", "observation_filter: MeanStdFilter"),
    ("PPO", "clip_rewards: true", None),
    ("PPO", "clip_rewards: 0.1", None),
    ("PPO", "horizon: 3", None),
    ("PPO", "use_critic: false", None),
    ("PPO", "explore: false", None),
    ("DQN", "buffer_size: 50", "replay_buffer_config: {capacity: 50}"),
    ("DQN", "prioritized_replay: false", "replay_buffer_config: {type: EpisodeReplayBuffer}"),
    ("DQN", "prioritized_replay_alpha: 0.1", "replay_buffer_config: {alpha: 0.1}"),
    ("DQN", "prioritized_replay_beta: 0.9", "replay_buffer_config: {beta: 0.9}"),
    ("DQN", "prioritized_replay_eps: 0.5", None),
    ("DQN", "hiddens: [4]", None),
    ("DQN", "adam_epsilon: 0.1", None),
    ("DQN", "n_step: [1, 3]", None),
    (
        "DQN",
        "exploration_config: {initial_epsilon: 0.5, final_epsilon: 0.1, epsilon_timesteps: 99}",
        "epsilon: [[0, 0.5], [99, 0.1]]",
    ),
    ("DQN", "exploration_config: {type: SoftQ, temperature: 0.5}", "exploration_temperature: 0.5"),
    ("SAC", "optimization: {actor_learning_rate: 0.1}", "actor_lr: 0.1"),
    ("SAC", "optimization: {critic_learning_rate: 0.1}", "critic_lr: 0.1"),
    ("SAC", "optimization: {entropy_learning_rate: 0.1}", "alpha_lr: 0.1"),
    ("SAC", "Q_model: {fcnet_hiddens: [5]}", None),
    ("SAC", "policy_model: {fcnet_activation: elu}", None),
    ("SAC", "train_batch_size: 8", "train_batch_size_per_learner: 8"),
    ("SAC", "normalize_actions: false", None),
    ("IMPALA", "num_sgd_iter: 2", "num_epochs: 2"),
]


@cache
def weights(run, typed="{}"):
    config = yaml.safe_load(typed if typed == "{}" else f"{{{typed}}}")
    model = "model" if "model" in config else "model_config"
    if "policy_model" not in config:
        config[model] = {"fcnet_hiddens": [8], **config.get(model, {})}
    env = {"env": f"{ENVS}:Steered", "stop": {"timesteps_total": 256}, "run": run}
    config = {"seed": 0, "env_config": {"continuous": run == "SAC"}, **yaml.safe_load(BASES[run]), **config}
    return (
        start(load_experiments(None, inline={**env, "config": config}).trials[0])
        .finish()
        .checkpoint.learned.arrays
    )


@pytest.mark.parametrize(("run", "classic", "modern"), TWINS)
def test_a_classic_key_takes_effect(run, classic, modern):
    assert not same_arrays(weights(run, classic), weights(run))
    assert modern is None or same_arrays(weights(run, classic), weights(run, modern))


def test_a_policy_s_own_settings_apply_to_it_alone():
    plain = train("PPO", "Turns", policies="independent").checkpoint.learned.arrays
    own = train(
        "PPO",
        "Turns",
        policies=["a", "b"],
        policy_mapping_fn={"a": "a", "b": "b"},
        algorithm_config_overrides_per_module={"b": {"lr": 0.5}},
        stop={"timesteps_total": 200},
    )
    name = "weights/pi.net.mlp.0.bias"
    moved = {
        policy: np.abs(own.checkpoint.learned.arrays[f"{policy}/{name}"] - plain[f"{policy}/{name}"]).max()
        for policy in "ab"
    }
    assert moved["a"] < 0.01 < moved["b"]
