# @package _global_
# Strings of 16 bits, written from left to right.
defaults:
  - override /env: bit_sequence

algorithm:
  lr: 3e-3

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 64K
  batch_size: 64
