# @package _global_
# The main job: trajectory balance on the 8 x 8 grid.
defaults:
  - override /env: hypergrid
  - override /algorithm: tb
  - override /policy: mlp

schedule:
  n_trajectories: 32K
  batch_size: 16
