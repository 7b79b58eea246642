app_name: gfn-launcher
header: ""
footer: ""
template: |
  gfn-launcher trains and samples GFlowNets and PPO agents, with the same result on any hardware.

    python -m launcher [-m] [--config-dir DIR] [group=option ...] [key=value ...]

  Examples:
    python -m launcher +experiment=hypergrid                               train
    python -m launcher +experiment=hypergrid hardware.nproc_per_node=2     on two ranks
    python -m launcher +experiment=sequence env.table=scores.csv           on your table
    python -m launcher -m +experiment=hypergrid seed=0,1 algorithm=tb,db   a sweep
    python -m launcher resume=DIR                                          continue a run

  Modes:
    mode=train                       the default
    mode=plan                        print the batch arithmetic, and start nothing
    mode=sample run=DIR sample.n=1M  draw objects into Parquet files
    mode=evaluate run=DIR            score a run's last checkpoint
    mode=report run=DIR              rebuild report.html for a run or a sweep

  Groups (group=option; write +experiment=option):
  $APP_CONFIG_GROUPS
  Add --cfg job to any command to see all of its keys and values. docs/config.md explains them.
  Tab completion: eval "$$(gfn-launcher -sc install=bash)"
  Hydra's own flags: --hydra-help
