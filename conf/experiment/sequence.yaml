# @package _global_
# Trajectory balance on a table of scored sequences: add env.table=FILE.
defaults:
  - override /env: sequence
  - override /algorithm: tb
  - override /policy: mlp

schedule:
  n_trajectories: 128K
  batch_size: 64

eval:
  every: 500
