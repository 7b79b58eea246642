# @package _global_
# Sets of up to 6 of 12 items.
defaults:
  - override /env: set_addition

algorithm:
  lr: 3e-3

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 32K
  batch_size: 64
