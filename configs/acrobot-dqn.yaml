acrobot-dqn:
  run: DQN
  env: Acrobot-v1
  stop:
    timesteps_total: 100_000
  config:
    rollout_fragment_length: 4
    train_batch_size: 128
    training_intensity: 128
    target_network_update_freq: 100
    lr: [[0, 0.001], [100_000, 0.0]]
    adam_epsilon: 1.0e-8
    gamma: 0.995
    double_q: false
    td_error_loss_fn: mse
    grad_clip: 10
    epsilon: [[0, 1.0], [8000, 0.1], [50_000, 0.03]]
    replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 30_000}
    model_config:
      fcnet_hiddens: [128, 128]
      fcnet_activation: relu
