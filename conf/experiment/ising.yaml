# @package _global_
# The Boltzmann distribution of nine spins on a torus.
defaults:
  - override /env: ising

algorithm:
  lr: 3e-3

policy:
  hidden_dim: 64

schedule:
  n_trajectories: 64K
  batch_size: 64
