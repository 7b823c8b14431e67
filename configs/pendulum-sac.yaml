pendulum-sac:
  run: SAC
  env: Pendulum-v1
  stop:
    timesteps_total: 20_000
  config:
    train_batch_size: 256
    actor_lr: 0.001
    critic_lr: 0.002
    alpha_lr: 0.001
    gamma: 0.98
    tau: 0.01
    num_steps_sampled_before_learning_starts: 500
    min_sample_timesteps_per_iteration: 1000
    replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 100_000}
    model_config:
      fcnet_hiddens: [64, 64]
      fcnet_activation: relu
