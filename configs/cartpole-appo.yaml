cartpole-appo:
  run: APPO
  env: CartPole-v1
  stop:
    timesteps_total: 300_000
  config:
    num_env_runners: 1
    num_envs_per_env_runner: 10
    rollout_fragment_length: 25
    train_batch_size: 500
    min_time_s_per_iteration: 0
    min_sample_timesteps_per_iteration: 2500
    lr: [[0, 0.003], [300_000, 0.0]]
    gamma: 0.98
    vf_loss_coeff: 0.5
    entropy_coeff: 0.01
    model_config:
      fcnet_hiddens: [64, 64]
      fcnet_activation: tanh
      vf_share_layers: false
