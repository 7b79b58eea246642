# A node of eight A100s. On the 40 GB model, the limit falls to what the card has.
device: cuda
device_name: A100
backend: nccl
nproc_per_node: 8
memory_limit: 80GiB
