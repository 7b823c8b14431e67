# Three agents learn to cover three landmarks. An episode has 25 steps. Needs the `pettingzoo` extra.
# To learn, give it a real budget: --set 'stop={"timesteps_total": 300000}'
mpe-spread:
  run: PPO
  env: mpe2.simple_spread_v4:parallel_env
  stop:
    episodes_total: 10
  config:
    multiagent:
      policies: shared
    num_env_runners: 0
    num_envs_per_env_runner: 8
    train_batch_size: 2000
    minibatch_size: 250
    num_epochs: 8
    lr: 0.001
    gamma: 0.9
    lambda: 0.9
    clip_param: 0.2
    use_kl_loss: false
    entropy_coeff: 0.01
    vf_clip_param: 10_000
    grad_clip: 5.0
    observation_filter: MeanStdFilter
    model_config:
      fcnet_hiddens: [64, 64]
