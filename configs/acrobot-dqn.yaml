acrobot-dqn:
  run: DQN
  env: Acrobot-v1
  stop:
    timesteps_total: 100_000
  config:
    rollout_fragment_length: 4
    train_batch_size: 128
    training_intensity: 64
    target_network_update_freq: 250
    lr: [[0, 0.001], [100_000, 0.0]]
    adam_epsilon: 1.0e-8
    n_step: 3
    grad_clip: 10
    epsilon: [[0, 1.0], [12_000, 0.1], [60_000, 0.01]]
    observation_filter: MeanStdFilter
    replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 50_000}
    model_config:
      fcnet_hiddens: [128, 128]
      fcnet_activation: relu
