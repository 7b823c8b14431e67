# 125 updates after every 250 steps, and the target network follows once in between.
cartpole-dqn:
  run: DQN
  env: CartPole-v1
  stop:
    timesteps_total: 50_000
  config:
    rollout_fragment_length: 250
    train_batch_size: 64
    training_intensity: 32
    target_network_update_freq: 250
    lr: [[0, 0.002], [50_000, 0.0]]
    adam_epsilon: 1.0e-8
    n_step: 3
    grad_clip: 10
    epsilon: [[0, 1.0], [8000, 0.04]]
    replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 100_000}
    model_config:
      fcnet_hiddens: [128, 128]
      fcnet_activation: relu
