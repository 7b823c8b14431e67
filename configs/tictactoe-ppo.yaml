# One policy plays both sides. The env's action masks keep it to legal moves. Needs the `pettingzoo` extra.
tictactoe-ppo:
  run: PPO
  env: pettingzoo.classic.tictactoe_v3:env
  stop:
    timesteps_total: 100_000
  config:
    multiagent:
      policies: shared
    num_env_runners: 0
    num_envs_per_env_runner: 20
    train_batch_size: 2000
    minibatch_size: 250
    num_epochs: 6
    lr: 0.002
    lambda: 0.9
    clip_param: 0.2
    use_kl_loss: false
    entropy_coeff: 0.1
    model_config:
      fcnet_hiddens: [64, 64]
      fcnet_activation: relu
