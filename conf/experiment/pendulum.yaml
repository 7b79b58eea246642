# @package _global_
# PPO swings a pendulum up and holds it, with a continuous torque.
defaults:
  - override /env: gymnasium
  - override /algorithm: ppo
  - override /policy: mlp

env:
  id: Pendulum-v1

policy:
  hidden_dim: 64
  activation: tanh

algorithm:
  lr: 1e-3
  epochs: 10
  minibatch_size: 128
  gamma: 0.95
  normalize_observations: true
  normalize_rewards: true

schedule:
  n_trajectories: null
  n_env_steps: 300K
  batch_size: 8
  lr_decay: linear

log:
  every: 1

eval:
  every: 50

# Networks this small lose more to waking threads than they gain.
hardware:
  threads: 1
