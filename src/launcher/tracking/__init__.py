"""Where a run's numbers go: the console, its folder, wandb and reports."""
