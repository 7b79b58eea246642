device: cpu
backend: gloo
nproc_per_node: 1
