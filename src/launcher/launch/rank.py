"""What every rank does, however it was started: connect, run the job, and say how it ended."""

import gc
import os
import socket
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from launcher.control import Control, Hung
from launcher.distributed.topology import Topology
from launcher.errors import LauncherError, PeerLost
from launcher.jobs.job import Ending, Job
from launcher.launch.placement import Placement
from launcher.launch.resources import Resources

if TYPE_CHECKING:
    from torch.distributed import Store


class Assignment(NamedTuple):
    job: Job
    topology: Topology
    placement: Placement
    resources: Resources


class Failure(NamedTuple):
    message: str
    secondary: bool = False  # this rank only noticed that another had failed
    repeatable: bool = False
    exit_status: int = 1


def mode_module(mode: str) -> ModuleType:
    """Import a mode, and with it torch. Garbage collections would add a second to that."""
    # torch's threads wait for each other by spinning, for milliseconds at a time. As soon as
    # anything else wants a core, that makes small networks several times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    gc.disable()
    try:
        return import_module(f"launcher.jobs.{mode}")
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
        gc.enable()


def run_rank(
    assignment: Assignment,
    store: "Store | None",
    control: Control,
    report: Callable[[Failure], None] = lambda failure: None,
) -> Ending | Failure:
    """`report` hears of a failure while this rank is still connected, and so before any other."""
    job, topology, placement, resources = assignment
    mode = mode_module(job.config.mode)
    import torch

    from launcher.distributed.ranks import connect
    from launcher.jobs.assembly import job_context

    control.timeout = job.config.hardware.timeout
    with ExitStack() as stack:
        try:
            stack.enter_context(job_context(job.config, resources.threads))
            if placement.one_machine:
                stack.enter_context(_on_loopback())
            device = torch.device(resources.device)
            if device.type == "cuda":
                torch.cuda.set_device(device)
            connection = connect(
                store,
                placement.rank,
                topology,
                device=device,
                local_size=placement.local_size * job.slot.of,
                nccl=resources.nccl,
                timeout=job.config.hardware.timeout,
            )
            ending: Ending = mode.run(job, stack.enter_context(connection), control)
        except (Exception, Hung, SystemExit) as error:
            control.rest()
            failure = as_failure(error, placement)
            report(failure)
            return failure
        control.rest()
        return ending


def as_failure(error: BaseException, placement: Placement) -> Failure:
    who = f"Rank {placement.rank}" if placement.world_size > 1 else "The job"
    if isinstance(error, PeerLost):
        return Failure(f"{who} lost contact with another rank: {error}", secondary=True)
    if isinstance(error, Hung):
        # An alarm that came while this rank waited for the others says nothing against it.
        calls = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        return Failure(f"{who} hung: {error}.", secondary="with_peers" in calls)
    if isinstance(error, LauncherError):
        prefix = f"{who} failed: " if placement.world_size > 1 else ""
        return Failure(f"{prefix}{error}", False, error.repeatable, error.exit_status)
    trace = "".join(traceback.format_exception(error)).rstrip()
    return Failure(f"{who} failed with {type(error).__name__}: {error}\n\n{trace}")


def silence(ranks: list[int], timeout: float) -> Failure:
    """The failure of ranks that said nothing while the others waited."""
    who = f"Rank {ranks[0]}" if len(ranks) == 1 else f"Ranks {', '.join(map(str, ranks))}"
    return Failure(f"{who} stopped answering: dead, or hung past hardware.timeout ({timeout:g} s).")


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Left alone, gloo and NCCL listen on the address that the host name resolves to."""
    loopback = next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), "lo")
    unset = [key for key in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if key not in os.environ]
    os.environ.update(dict.fromkeys(unset, loopback))
    try:
        yield
    finally:
        for key in unset:
            os.environ.pop(key, None)
