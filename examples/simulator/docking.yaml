# A fixed test set on one costly vector env. Two instances exist: one trains, and one plays the 20 cases.
docking:
  run: PPO
  env: docking.py:Docking
  max_env_instances: 2
  stop:
    timesteps_total: 40_000
  config:
    env_config: {num_envs: 4}
    num_env_runners: 0
    num_envs_per_env_runner: 4
    train_batch_size: 1000
    minibatch_size: 250
    num_epochs: 10
    lr: 0.002
    gamma: 0.95
    lambda: 0.9
    model_config:
      fcnet_hiddens: [64, 64]
    evaluation_interval: 4
    evaluation_cases: cases.yaml
    evaluation_config: {explore: false}
