# @package _global_
# The posterior over DAGs on four variables: add env.data=FILE for your own.
defaults:
  - override /env: bayesian_structure
  - override /algorithm: modified_db

algorithm:
  lr: 1e-2
  epsilon: 0.2

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 8K
  batch_size: 16
