# @package _global_
# A grid whose 16 modes lie far apart, across a floor of almost no reward.
defaults:
  - hypergrid
  - _self_

env:
  ndim: 4
  height: 8
  R0: 1.0e-3

schedule:
  n_trajectories: 16K
  lr_decay: constant

eval:
  every: 250
