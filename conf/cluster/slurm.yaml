# @package _global_
# Submit each job to Slurm, and wait for it. Nodes, tasks and GPUs follow the hardware section.
# Set the rest under hydra.launcher: partition, account, qos, timeout_min, mem_gb, ...
defaults:
  - override /hydra/launcher: submitit_slurm

cluster:
  name: slurm

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 240
    # A job that reaches its time limit checkpoints and queues again, this many times at most.
    max_num_timeout: 100
