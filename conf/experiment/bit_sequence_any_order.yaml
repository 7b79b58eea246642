# @package _global_
# Strings of 8 bits, written one at a time in any order.
defaults:
  - override /env: bit_sequence

env:
  autoregressive: false
  length: 8
  word_size: 1

algorithm:
  lr: 3e-3

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 64K
  batch_size: 64
