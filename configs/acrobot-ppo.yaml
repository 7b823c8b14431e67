acrobot-ppo:
  run: PPO
  env: Acrobot-v1
  stop:
    timesteps_total: 1_000_000
  config:
    num_env_runners: 0
    num_envs_per_env_runner: 16
    train_batch_size: 4000
    minibatch_size: 250
    num_epochs: 8
    lr: [[0, 0.002], [1_000_000, 0.0]]
    lambda: 0.94
    clip_param: 0.2
    use_kl_loss: false
    entropy_coeff: [[0, 0.02], [800_000, 0.0]]
    vf_clip_param: 10_000
    observation_filter: MeanStdFilter
    model_config:
      fcnet_hiddens: [64, 64]
