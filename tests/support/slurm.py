"""A real one-node Slurm on this machine's loopback, with its own key, ports and state."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import runs
from support.machine import free_port, require_root

# Jobs in "urgent" preempt those in "main".
_CONFIG = """\
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=60
NodeName={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


class Slurm:
    def __init__(self, config):
        self.environment = {"SLURM_CONF": str(config)}

    def __call__(self, *command):
        """Run one of Slurm's commands, and return what it prints."""
        environment = {**os.environ, **self.environment}
        return subprocess.check_output(command, env=environment, text=True, timeout=240).strip()

    def jobs(self):
        time.sleep(0.2)  # callers poll, and would keep the controller busy
        return self("squeue", "--noheader", "--array", "--format=%i").split()

    def clear(self):
        if jobs := self.jobs():
            self("scancel", *jobs)
        runs.wait_until(lambda: not self.jobs(), "Slurm's queue to empty")


@contextmanager
def running_slurm():
    require_root("munged", "slurmctld", "slurmd", "sbatch")
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder, ExitStack() as stack:
        home, host = Path(folder), socket.gethostname().partition(".")[0]
        config, ports = home / "slurm.conf", [free_port() for _ in range(2)]
        config.write_text(_CONFIG.format(home=home, host=host, ports=ports))
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (home / "munge.key").touch(mode=0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        slurm = Slurm(config)

        def start(*command):
            environment = {**os.environ, **slurm.environment}
            stack.enter_context(runs.started(command, Path("slurm.log"), env=environment))

        files = (f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed"))
        start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        runs.wait_until((home / "munge.socket").exists, "munged")
        start("slurmctld", "-D")
        start("slurmd", "-D")
        states = ("sinfo", "--noheader", "--partition=main", "--format=%t")
        runs.wait_until(lambda: slurm(*states) == "idle", "Slurm's node", seconds=60)
        try:
            yield slurm
        finally:
            slurm.clear()
