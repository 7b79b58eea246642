"""Measures what a step really takes, for the micro-batch search, on a GPU or a CPU."""

import ctypes
import gc
import logging
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from launcher.batching.search import Trial, find_micro_batch_size
from launcher.distributed.ranks import Ranks
from launcher.units import format_bytes

log = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's mallopt parameters


def agree_on_micro_batch(
    rehearse: Callable[[int], None], ranks: Ranks, largest: int, limit: int | None
) -> int:
    """Search on every trainer, and return the smallest of their answers."""
    on_gpu = ranks.device.type == "cuda"
    available = gpu_memory(ranks.device) if on_gpu else machine_memory() // ranks.local_size
    limit = min(limit or available, available)
    log.info(f"Finding a micro-batch size up to {largest:,}, within {format_bytes(limit)}:")
    size = find_micro_batch_size(
        gpu_probe(rehearse, ranks.device) if on_gpu else cpu_probe(rehearse),
        largest=largest,
        limit=limit,
        recoverable=on_gpu,
        report=_log_trial,
    )
    return min(ranks.trainers.all_gather(size))


def gpu_probe(rehearse: Callable[[int], None], device: torch.device) -> Callable[[int], Trial]:
    """Works on ROCm too, whose torch answers to the same calls."""

    def probe(size: int) -> Trial:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        start = time.perf_counter()
        peak = None
        with suppress(torch.OutOfMemoryError):
            rehearse(size)
            torch.cuda.synchronize(device)
            peak = torch.cuda.max_memory_reserved(device)
        return Trial(size, peak, time.perf_counter() - start)

    return probe


def cpu_probe(rehearse: Callable[[int], None]) -> Callable[[int], Trial]:
    libc = ctypes.CDLL(None)
    glibc = hasattr(libc, "malloc_trim")
    if glibc:
        # By default glibc keeps freed blocks of up to 32 MiB, and a long run creeps past its probe.
        libc.mallopt(_M_MMAP_THRESHOLD, 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**22)

    def probe(size: int) -> Trial:
        gc.collect(1)
        if glibc:
            libc.malloc_trim(0)
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak resident size
        start = time.perf_counter()
        peak = None
        with suppress(MemoryError):
            rehearse(size)
            peak = peak_resident_memory()
        return Trial(size, peak, time.perf_counter() - start)

    return probe


def peak_resident_memory() -> int:
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(match[1]) * 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def gpu_memory(device: torch.device) -> int:
    """Return what torch's allocator can have: not the driver's part, nor other programs'."""
    free, _ = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device)


def machine_memory(root: Path = Path("/")) -> int:
    """Return the memory of this machine, or of the container or Slurm job that we are in."""
    return min([psutil.virtual_memory().total, *_cgroup_limits(root)])


def _cgroup_limits(root: Path) -> Iterator[int]:
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory/{}/memory.limit_in_bytes" if controllers else "{}/memory.max"
            # A limit on any ancestor binds this process too.
            for level in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):
                    yield int(Path(f"{root}/sys/fs/cgroup/{name.format(level)}").read_text())


def _log_trial(trial: Trial) -> None:
    memory = "out of memory" if trial.peak is None else format_bytes(trial.peak)
    how = "predicted, not run" if trial.predicted else f"{trial.seconds:.2f} s"
    log.info(f"  {trial.size:>11,}  {memory:>13}  {how}")
