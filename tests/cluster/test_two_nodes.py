"""Two torchrun nodes, each in a network namespace."""

import os
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from support import runs
from support.faulty import ARGUMENTS, TWO_RANKS, assert_uninterrupted
from support.launches import kill, survivors
from support.namespaces import two_nodes

pytestmark = pytest.mark.extended


def test_two_nodes_match_one_and_recover_from_the_loss_of_a_node(cue):
    with two_nodes() as nodes, ExitStack() as stack:

        def start(number):
            node = nodes[number]
            flags = [
                *("--nnodes=2", "--nproc-per-node=1", "--max-restarts=3"),
                *(f"--node-rank={number}", f"--master-addr={nodes[0].address}"),
            ]
            line = node.command(runs.command(*ARGUMENTS, "hydra.run.dir=run", torchrun=flags))
            # No shared file system: each node works in a folder of its own.
            Path(node.interface).mkdir(exist_ok=True)
            environment = {**os.environ, "GLOO_SOCKET_IFNAME": node.interface}
            return stack.enter_context(
                runs.started(line, f"{node.interface}.log", cwd=node.interface, env=environment)
            )

        stuck = cue("sleep", iteration=23, rank=1, once=True)
        first, second = start(0), start(1)
        rank = psutil.Process(stuck.wait())
        assert rank.ppid() == second.pid
        kill([psutil.Process(second.pid)])
        assert survivors([rank]) == []  # the rank follows its torchrun
        second = start(1)
        statuses = first.wait(240), second.wait(60)

    output = Path("node0.log").read_text()
    assert statuses == (0, 0), output
    assert "error: Rank 1 stopped answering" in output
    assert "resumed: after iteration 20" in output
    assert_uninterrupted("node0/run", TWO_RANKS)
    assert list(Path("node1/run").iterdir()) == []
