# Population based training of your own tune.Trainable. setup() runs once for each member.
dqn-agent:
  run: dqn_agent.py:DQNAgent
  env_steps_key: steps # the agent's own counter, which the ledger then follows
  metric: mean_return
  num_samples: 4
  stop:
    steps: 12_000
  scheduler:
    type: pbt
    time_attr: steps
    perturbation_interval: 2_000
    hyperparam_mutations:
      lr: {loguniform: [1e-4, 1e-2]}
      gamma: {uniform: [0.9, 0.999]}
      tau: {loguniform: [0.005, 0.2]}
  config:
    env_id: CartPole-v1
    seed: 0
