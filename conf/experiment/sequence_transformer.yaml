# @package _global_
# A small transformer on a table of scored sequences: add env.table=FILE.
defaults:
  - override /env: sequence
  - override /policy: transformer

algorithm:
  lr: 3e-3

policy:
  hidden_dim: 32

schedule:
  n_trajectories: 32K
  batch_size: 32

eval:
  every: 500
