# @package _global_
# A mixture of two Gaussians on a line, whose log Z is known.
defaults:
  - override /env: line

algorithm:
  lr: 3e-3

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 32K
  batch_size: 64
