"""A job whose ranks torchrun or srun started: each process checks, connects and runs by itself."""

import json
import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import astuple

from launcher.config.build import flatten, to_plain
from launcher.control import HANG_MARGIN, Control
from launcher.errors import PeerLost
from launcher.jobs.folder import claimed
from launcher.jobs.job import Ending, Job
from launcher.launch.conclusion import already_finished, conclude
from launcher.launch.placement import Placement
from launcher.launch.rank import Assignment, Failure, mode_module, run_rank, silence
from launcher.launch.rendezvous import Rendezvous
from launcher.launch.resources import resources_of, topology_of, usable_gpus

log = logging.getLogger(__name__)

# Keys that describe a machine rather than the job, and so may differ between nodes.
_PER_NODE = (
    "resume",
    "run",
    "plugin_path",
    "env.table",
    "hardware.nproc_per_node",
    "hardware.threads",
    "hardware.memory_limit",
    "hardware.device_name",
)


def run_joined(job: Job, placement: Placement, control: Control) -> Ending:
    config, leader = job.config, placement.rank == 0
    _warn_of_unused_keys(job, placement)
    mode = mode_module(config.mode)
    topology = topology_of(config, placement.world_size)
    with Rendezvous(placement) as meeting, ExitStack() as stack:
        meeting.require_same(_describe(job))
        with meeting.sharing_refusals():
            gpus = usable_gpus(config.hardware, job.slot)
            resources = resources_of(config, topology, placement, gpus, job.slot)
            prepared = mode.prepare(job, topology, on_gpu=bool(gpus))
        meeting.require_same(prepared.fingerprint)
        # Until here there is nothing to save, and a signal has its usual effect.
        stack.enter_context(control.listening())
        with meeting.sharing_refusals():
            finished = stack.enter_context(claimed(job, prepared)) if leader else None
        if finished := meeting.from_leader(finished):
            return already_finished(job, finished)
        for warning in prepared.warnings:
            log.warning(warning)

        assignment = Assignment(job, topology, placement, resources)
        result = run_rank(
            assignment, meeting.store, control, lambda f: _post(f, meeting, placement)
        )
        if isinstance(result, Failure) and result.secondary:
            result = _find_cause(meeting, placement, config.hardware.timeout) or result
        ending = conclude(job, topology, prepared, result, leader)
        if leader or isinstance(result, Ending):
            # The first rank to exit may get the rest killed, so all wait for rank 0's last word.
            with suppress(PeerLost):
                ending = Ending(*meeting.from_leader(astuple(ending)))
        return ending


def _warn_of_unused_keys(job: Job, placement: Placement) -> None:
    hardware, starter = job.config.hardware, placement.starter
    named = any(o.lstrip("+").startswith("hardware.nproc_per_node=") for o in job.overrides)
    if named and hardware.nproc_per_node not in ("auto", placement.local_size):
        log.warning(
            f"hardware.nproc_per_node is {hardware.nproc_per_node}, but {starter} decides that, "
            f"and has started {placement.local_size} on this node."
        )
    if hardware.max_restarts:
        remedy = "torchrun's --max-restarts" if starter == "torchrun" else "scontrol requeue"
        log.warning(f"hardware.max_restarts has no effect under {starter}. Use {remedy}.")


def _describe(job: Job) -> dict[str, object]:
    return {k: v for k, v in flatten(to_plain(job.config)).items() if k not in _PER_NODE}


def _post(failure: Failure, meeting: Rendezvous, placement: Placement) -> None:
    with suppress(RuntimeError):  # the store may have died with its node
        if failure.secondary:
            meeting.store.set(f"survived/{placement.rank}", "")
        else:
            meeting.store.compare_set("failure", "", json.dumps(failure))


def _find_cause(meeting: Rendezvous, placement: Placement, timeout: float) -> Failure | None:
    store, deadline = meeting.store, time.monotonic() + HANG_MARGIN + 1
    with suppress(RuntimeError):
        while not store.check(["failure"]):
            if time.monotonic() > deadline:
                ranks = range(placement.world_size)
                silent = [rank for rank in ranks if not store.check([f"survived/{rank}"])]
                return silence(silent, timeout) if silent else None
            time.sleep(0.05)
        return Failure(*json.loads(store.get("failure")))
    return None
