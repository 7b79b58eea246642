# @package _global_
# One policy for every blend of a flat reward and the grid's own.
defaults:
  - override /env: conditional_hypergrid

algorithm:
  lr: 3e-3
  lr_log_z: 0.03

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 32K
  batch_size: 64
