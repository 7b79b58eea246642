# @package _global_
# PPO swings a double pendulum up, and pays 1 for each step that it takes.
defaults:
  - override /env: gymnasium
  - override /algorithm: ppo
  - override /policy: mlp

env:
  id: Acrobot-v1

policy:
  hidden_dim: 64
  activation: tanh

algorithm:
  lr: 1e-3
  epochs: 10
  normalize_observations: true
  normalize_rewards: true

schedule:
  n_trajectories: null
  n_env_steps: 500K
  batch_size: 16
  lr_decay: linear

log:
  every: 1

eval:
  every: 50

# Networks this small lose more to waking threads than they gain.
hardware:
  threads: 1
