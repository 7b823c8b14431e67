# PPO solves CartPole. The limit is 100 iterations of 1,000 steps.
cartpole-ppo:
  run: PPO
  env: CartPole-v1
  stop:
    timesteps_total: 100_000
  config:
    num_env_runners: 0
    num_envs_per_env_runner: 8
    train_batch_size: 1000
    minibatch_size: 250
    num_epochs: 10
    lr: [[0, 0.002], [100_000, 0.0]]
    gamma: 0.98
    lambda: 0.8
    clip_param: 0.2
    use_kl_loss: false
    vf_loss_coeff: 0.5
    vf_clip_param: 10_000
    grad_clip: 0.5
    model_config:
      fcnet_hiddens: [64, 64]
