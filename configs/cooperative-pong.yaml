# A file that Tune alone cannot stop: it asks for one episode, and its first iteration takes 25,600 steps.
# Needs the `pettingzoo` extra.
cooperative-pong:
  run: PPO
  env: pettingzoo.butterfly.cooperative_pong_v6:env
  wrappers:
    - supersuit.max_observation_v0: {memory: 2}
    - supersuit.sticky_actions_v0: {repeat_action_probability: 0.25}
    - supersuit.frame_skip_v0: {num_frames: 4}
    - supersuit.resize_v1: {x_size: 84, y_size: 84}
    - supersuit.frame_stack_v1: {stack_size: 4}
  stop:
    episodes_total: 1
  checkpoint_freq: 10
  config:
    gamma: 0.99
    lr: 0.0001
    compress_observations: true
    num_workers: 4
    num_envs_per_worker: 8
    rollout_fragment_length: 20
    train_batch_size: 512
    timesteps_per_iteration: 25000
    multiagent:
      policies: independent
