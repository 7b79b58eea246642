# A search that wandb's server steers:
#   wandb sweep sweeps/wandb.yaml
#   wandb agent ENTITY/PROJECT/SWEEP_ID
# Each parameter is a config key, and reaches the launcher as an override.
program: launcher
method: bayes
run_cap: 20
metric:
  name: eval/l1
  goal: minimize
parameters:
  algorithm.lr:
    distribution: log_uniform_values
    min: 1.0e-5
    max: 1.0e-2
  schedule.batch_size:
    values: [16, 32, 64]
  policy.hidden_dim:
    values: [64, 128, 256]
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - +experiment=hypergrid
  - ${args_no_hyphens}
