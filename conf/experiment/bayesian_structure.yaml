# @package _global_
# The posterior over DAGs on four variables: add env.data=FILE for your own.
defaults:
  - override /env: bayesian_structure
  - override /algorithm: modified_db

algorithm:
  lr: 5e-3
  # Rewards differ by tens of nats, so a policy that explores less settles on the first good DAG.
  epsilon: 1.0
  exploration_decay: linear

policy:
  hidden_dim: 128

schedule:
  n_trajectories: 10K
  batch_size: 16
