"""Two nodes on this machine: network namespaces that reach each other and nothing else."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from support.machine import require_root, unavailable


class Node(NamedTuple):
    namespace: str
    interface: str
    address: str

    def command(self, line):
        return ["ip", "netns", "exec", self.namespace, *line]


@contextmanager
def two_nodes():
    require_root("ip")
    # The addresses are from the range that is reserved for documentation.
    nodes = [Node(f"gfn-{os.getpid()}-{n}", f"node{n}", f"192.0.2.{n + 1}") for n in range(2)]
    with ExitStack() as stack:
        for node in nodes:
            if subprocess.run(["ip", "netns", "add", node.namespace]).returncode:
                unavailable("needs the right to make network namespaces")
            stack.callback(_ip, f"netns delete {node.namespace}")
        ends = [f"{node.interface} netns {node.namespace}" for node in nodes]
        _ip(f"link add {ends[0]} type veth peer name {ends[1]}")
        for node in nodes:
            _ip(f"-n {node.namespace} address add {node.address}/24 dev {node.interface}")
            for interface in ("lo", node.interface):
                _ip(f"-n {node.namespace} link set {interface} up")
        yield nodes


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)
