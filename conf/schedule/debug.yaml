# @package _global_
# A few iterations, all of them logged.
schedule:
  batch_size: 16
  steps: null
  n_trajectories: 80
  n_env_steps: null
log:
  every: 1
