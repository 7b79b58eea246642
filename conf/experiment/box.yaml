# @package _global_
# A continuous square with four modes, whose log Z is known.
defaults:
  - override /env: box

algorithm:
  lr: 5e-3

policy:
  hidden_dim: 128

schedule:
  n_trajectories: 192K
  batch_size: 128
