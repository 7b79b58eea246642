# A node of eight MI300Xs. ROCm's torch offers RCCL under the name nccl.
device: rocm
device_name: MI300X
backend: nccl
nproc_per_node: 8
memory_limit: 192GiB
