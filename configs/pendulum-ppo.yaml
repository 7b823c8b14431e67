pendulum-ppo:
  run: PPO
  env: Pendulum-v1
  stop:
    timesteps_total: 100_000
  config:
    num_env_runners: 0
    num_envs_per_env_runner: 10
    train_batch_size: 2000
    minibatch_size: 100
    num_epochs: 10
    lr: [[0, 0.003], [100_000, 0.0]]
    gamma: 0.95
    lambda: 0.7
    clip_param: 0.2
    use_kl_loss: false
    vf_clip_param: 100_000
    grad_clip: 1.0
    model_config:
      fcnet_hiddens: [64, 64]
      fcnet_activation: relu
      free_log_std: true
