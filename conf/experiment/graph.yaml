# @package _global_
# Graphs on four nodes that are close to a ring.
defaults:
  - override /env: graph

algorithm:
  lr: 1e-2

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 4K
  batch_size: 16
