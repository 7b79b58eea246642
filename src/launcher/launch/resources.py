"""The ranks that a machine gets, and each one's GPU and threads."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from launcher.config.checks import count_roles
from launcher.config.schema import Config, HardwareConfig
from launcher.distributed.topology import Topology
from launcher.errors import ConfigError
from launcher.jobs.job import Slot
from launcher.launch.placement import Placement
from launcher.units import counted


class Resources(NamedTuple):
    device: str
    threads: int
    nccl: bool


def topology_of(config: Config, world_size: int) -> Topology:
    return Topology(world_size, *count_roles(config, world_size))


def ranks_per_node(config: Config, gpus: int) -> int:
    if config.hardware.nproc_per_node != "auto":
        return config.hardware.nproc_per_node
    buffers = config.replay.num_remote_buffers if config.mode in ("train", "plan") else 0
    return gpus + buffers if gpus else 1


def likely_gpus(hardware: HardwareConfig) -> int:
    """Count this machine's GPUs without loading torch, which alone has the last word."""
    if hardware.device == "cpu":
        return 0
    present = len(list(Path("/dev").glob("nvidia[0-9]*")))
    if Path("/dev/kfd").exists():
        present += len(list(Path("/dev/dri").glob("renderD*")))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return present
    return min(present, len([name for name in visible.split(",") if name not in ("", "-1")]))


def usable_gpus(hardware: HardwareConfig, slot: Slot) -> list[int]:
    """Return this job's GPUs, or refuse a profile whose device is not here."""
    if hardware.device == "cpu":
        return []
    import torch

    count = torch.cuda.device_count()
    kind = "rocm" if torch.version.hip else "cuda" if torch.version.cuda else "cpu"
    remedy = "Use hardware=auto or hardware=cpu here. mode=plan needs no device."
    if hardware.device != "auto" and (kind != hardware.device or not count):
        cause = "no GPU is visible" if kind == hardware.device else f"torch is built for {kind}"
        wanted = hardware.device_name or hardware.device
        raise ConfigError(f"hardware.device: the job asks for {wanted} GPUs, but {cause}. {remedy}")
    if not count and hardware.backend == "nccl":
        raise ConfigError(f"hardware.backend: nccl needs GPUs, and none is visible. {remedy}")
    if count and hardware.device_name:
        found = torch.cuda.get_device_name(0)
        if hardware.device_name.casefold() not in found.casefold():
            raise ConfigError(
                f"hardware.device_name: the job asks for {hardware.device_name}, but this machine "
                f"has {found}. {remedy}"
            )
    return divide_gpus(count, slot)


def divide_gpus(count: int, slot: Slot) -> list[int]:
    """Jobs that run side by side get GPUs of their own, or share them if there are too few."""
    each = count // slot.of
    if count and not each:
        return [slot.number % count]
    return list(range(slot.number * each, (slot.number + 1) * each))


def resources_of(
    config: Config, topology: Topology, placement: Placement, gpus: list[int], slot: Slot
) -> Resources:
    hardware = config.hardware
    # srun may have given each task cores or a GPU of its own already.
    bound = placement.starter == "srun"
    sharing = 1 if bound and "SLURM_CPUS_PER_TASK" in os.environ else placement.local_size
    threads = max(1, usable_cores() // (sharing * slot.of))

    device = "cpu"
    if gpus and placement.rank < topology.num_training_ranks:
        number = 0 if bound and len(gpus) == 1 else placement.local_rank
        if number >= len(gpus):
            raise ConfigError(
                f"hardware.nproc_per_node: each trainer needs a GPU of its own, but the job starts "
                f"{placement.local_size} ranks here and has {counted(len(gpus), 'GPU')}. "
                f"Set it to {len(gpus)}, or use hardware=cpu."
            )
        device = f"cuda:{gpus[number]}"
    return Resources(device, hardware.threads or threads, bool(gpus) and hardware.backend != "gloo")


def usable_cores() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with suppress(OSError, ValueError):  # a container's quota, where there is one
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    # Not every cluster confines a task to the cores that it has been granted.
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))
