# CartPole without its velocities can be balanced only from memory.
stateless-cartpole-r2d2:
  run: R2D2
  env: ray.rllib.examples.envs.classes.stateless_cartpole:StatelessCartPole
  stop:
    timesteps_total: 60_000
  config:
    horizon: 500
    num_envs_per_env_runner: 4
    rollout_fragment_length: 3
    burn_in: 4
    zero_init_states: false
    train_batch_size: 384 # 32 sequences of 4 + 8 steps
    training_intensity: 64
    min_sample_timesteps_per_iteration: 1200
    n_step: 3
    gamma: 0.99
    td_error_loss_fn: mse
    target_network_update_freq: 200
    lr: [[0, 0.002], [60_000, 0.0]]
    adam_epsilon: 1.0e-8
    epsilon: [[0, 1.0], [8000, 0.03]]
    replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 60_000}
    model_config:
      fcnet_hiddens: [32]
      fcnet_activation: relu
      head_fcnet_hiddens: [64]
      lstm_cell_size: 32
      lstm_use_prev_action: true
      max_seq_len: 8
