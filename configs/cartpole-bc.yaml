# Clones a recorded CartPole policy. Record it first, from the folder that holds configs/:
#   rlrun train configs/cartpole-ppo.yaml --out runs/teacher
#   rlrun evaluate runs/teacher --episodes 50 --explore --record runs/cartpole-steps
cartpole-bc:
  run: BC
  env: CartPole-v1
  stop:
    trained_samples_total: 256_000
  config:
    input: ../runs/cartpole-steps
    train_batch_size: 256
    min_train_timesteps_per_iteration: 25_600
    lr: 0.003
    model_config:
      fcnet_hiddens: [64, 64]
