"""Inside a Slurm job: the driver's head, and the nodes that join it. The script runs both."""

import ipaddress
import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import replace

from hpcgnn.cluster.machine import RUNS_A_GPU, Machine
from hpcgnn.cluster.starts import Credentials, HeadNode, WorkerNode
from hpcgnn.cluster.supervisor import RayFailed, run_with_ray
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import counted

_STARTS_OF_A_NODE = 3


def job_head() -> HeadNode:
    """A job of one node stays on loopback."""
    nodes = tuple(os.environ["HPCGNN_NODES"].split())
    return HeadNode(ip="127.0.0.1" if len(nodes) == 1 else _own_address(nodes), nodes=nodes)


def serve_as_node() -> None:
    """Read the head's credentials from stdin, and be a node of that Ray until stdin closes."""
    try:
        credentials = Credentials(*json.loads(sys.stdin.readline()))
    except ValueError:
        return  # the driver had nothing to train, or refused its options
    machine = replace(
        Machine.detect(),
        name=os.environ["SLURMD_NODENAME"],
        address=_address_towards(credentials.address.rpartition(":")[0]),
    )
    if machine.cpus <= machine.gpus:
        print(
            f"Node {machine.name} has {counted(machine.cpus, 'core')} for "
            f"{counted(machine.gpus, 'GPU')}. Each run needs a core, so ask for up to "
            f"{machine.gpus * RUNS_A_GPU} to keep the GPUs busy.",
            file=sys.stderr,
        )
    node = WorkerNode(head=credentials.address, token=credentials.token, machine=machine)
    threading.Thread(target=_interrupt_at_end_of_input, daemon=True).start()
    with suppress(KeyboardInterrupt):
        for _ in range(_STARTS_OF_A_NODE):
            try:
                run_with_ray(node, None, print)
            except RayFailed as error:
                print(error.log, error, sep="\n", file=sys.stderr)
            print(f"Ray stopped on node {machine.name}.", file=sys.stderr, flush=True)
        raise HpcgnnError(f"Node {machine.name} leaves the job after {_STARTS_OF_A_NODE} starts.")


def _interrupt_at_end_of_input() -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _own_address(nodes: tuple[str, ...]) -> str:
    if address := os.environ.get("HPCGNN_HEAD_ADDRESS"):
        return address
    # Some systems give their own name a loopback address. The route to another node then tells.
    for name in (socket.gethostname(), *nodes):
        with suppress(OSError):
            if not ipaddress.ip_address(address := _address_towards(name)).is_loopback:
                return address
    raise HpcgnnError("Cannot tell how other nodes reach this one. Set HPCGNN_HEAD_ADDRESS.")


def _address_towards(host: str) -> str:
    """This machine's end of the route to `host`. No packet is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return probe.getsockname()[0]
