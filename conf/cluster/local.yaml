# Run here, or wherever torchrun or srun has started this command.
name: local
