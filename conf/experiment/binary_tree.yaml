# @package _global_
# The leaves of a binary tree of depth 6.
defaults:
  - override /env: binary_tree

algorithm:
  lr: 3e-3

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 32K
  batch_size: 64
