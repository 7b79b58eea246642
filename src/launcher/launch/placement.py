"""Whether torchrun or srun has started this process as one rank of several, and as which."""

import os
import re
import subprocess
from dataclasses import dataclass

from launcher.errors import ConfigError


@dataclass(frozen=True)
class Placement:
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_size: int = 1
    starter: str = "launcher"  # or torchrun, or srun

    @property
    def one_machine(self) -> bool:
        return self.local_size == self.world_size


def given_placement() -> Placement | None:
    env = os.environ
    try:
        if {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= env.keys():
            rank, size = int(env["RANK"]), int(env["WORLD_SIZE"])
            local = int(env.get("LOCAL_RANK", 0)), int(env.get("LOCAL_WORLD_SIZE", 1))
            return Placement(rank, size, *local, "torchrun")
        # Not SLURM_NTASKS, which `sbatch -n2` sets for its one process too.
        if (size := int(env.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
            tasks = tasks_per_node(env["SLURM_STEP_TASKS_PER_NODE"])[int(env["SLURM_NODEID"])]
            return Placement(
                int(env["SLURM_PROCID"]), size, int(env["SLURM_LOCALID"]), tasks, "srun"
            )
    except (KeyError, ValueError, IndexError) as error:
        raise ConfigError(
            f"The environment describes a rank only in part ({error!r}). Start the job with "
            "torchrun or srun, or unset RANK and SLURM_STEP_NUM_TASKS."
        ) from None
    return None


def is_leader() -> bool:
    placement = given_placement()
    return placement is None or placement.rank == 0


def tasks_per_node(text: str) -> list[int]:
    """Expand Slurm's notation: '2(x3),1' is 2, 2, 2, 1."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]


def srun_address(placement: Placement) -> tuple[str, int]:
    """Return where rank 0 of a Slurm step listens. Steps that share a node get different ports."""
    env = os.environ
    step = int(env["SLURM_JOB_ID"]) * 31 + int(env.get("SLURM_STEP_ID", 0))
    port = int(env.get("MASTER_PORT", 15_000 + step % 15_000))
    if placement.one_machine:
        return "127.0.0.1", port
    if "MASTER_ADDR" in env:
        return env["MASTER_ADDR"], port
    command = ["scontrol", "show", "hostnames", env["SLURM_STEP_NODELIST"]]
    return subprocess.check_output(command, text=True, timeout=60).split()[0], port
