# @package _global_
# PPO balances a pole. The best return is 500.
defaults:
  - override /env: gymnasium
  - override /algorithm: ppo
  - override /policy: mlp

env:
  id: CartPole-v1

policy:
  hidden_dim: 64
  activation: tanh

algorithm:
  lr: 1e-3
  epochs: 10
  minibatch_size: 128
  normalize_rewards: true

schedule:
  n_trajectories: null
  n_env_steps: 150K
  batch_size: 8
  lr_decay: linear

log:
  every: 1

eval:
  every: 20

# Networks this small lose more to waking threads than they gain.
hardware:
  threads: 1
