# A node of eight H100s.
device: cuda
device_name: H100
backend: nccl
nproc_per_node: 8
memory_limit: 80GiB
