# Every key and its default comes from the schema (docs/config.md, or --cfg job).
# The files in this folder hold only what departs from it.
defaults:
  - _self_
  - env: hypergrid
  - algorithm: tb
  - policy: mlp
  - schedule: constant
  - hardware: auto
  - cluster: local
  - sync: gradients
  - replay: none
  - override hydra/help: launcher
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}
  # Hydra would overwrite .hydra/ before the launcher could refuse a folder that is in use.
  output_subdir: null
