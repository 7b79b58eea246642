"""The `fast` engine, for problems that have a lattice: compiled on CPUs, static-shaped on GPUs."""
