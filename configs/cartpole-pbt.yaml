# Four PPO members start from learning rates that are far too low, and PBT finds better ones.
# Each takes exactly 45,000 steps. To see the same population without PBT: --set scheduler=null
cartpole-pbt:
  run: PPO
  env: CartPole-v1
  num_samples: 4
  stop:
    timesteps_total: 45_000
  scheduler:
    type: pbt
    time_attr: timesteps_total
    perturbation_interval: 3_000
    resample_probability: 0.5
    perturbation_factors: [2.0, 0.8]
    hyperparam_mutations:
      lr: {loguniform: [1e-5, 3e-3]}
  config:
    lr: {loguniform: [1e-5, 2e-5]}
    num_env_runners: 0
    num_envs_per_env_runner: 8
    train_batch_size: 1000
    minibatch_size: 250
    num_epochs: 10
    metrics_num_episodes_for_smoothing: 20 # so that members are ranked on recent play
    gamma: 0.98
    lambda: 0.8
    clip_param: 0.2
    use_kl_loss: false
    vf_loss_coeff: 0.5
    vf_clip_param: 10_000
    grad_clip: 0.5
    model_config:
      fcnet_hiddens: [64, 64]
