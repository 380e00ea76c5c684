"""The ways to get a Ray. Each `start` runs in the child process, inside its sandbox."""

import logging
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.sandbox import ONE_THREAD, RAY_FOLDER
from hpcgnn.errors import HpcgnnError

# Workers read graphs and write results themselves, so next to nothing passes through Ray.
_OBJECT_STORE_BYTES = 100 << 20
# Tune trains in a thread, and glibc keeps large freed buffers for reuse only on its main heap.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}


class Credentials(NamedTuple):
    """What a node needs in order to join. It holds a secret, and is never logged."""

    address: str
    token: str


class Waiting(NamedTuple):
    """What the start waits for now, for the message if it times out."""

    what: str


class Setup(NamedTuple):
    folder: Path
    home: str
    verbose: bool
    send: Callable[[Any], None]
    modules: list[str]
    """To import while Ray's daemons start, when this process would only wait."""


@dataclass(frozen=True, kw_only=True)
class LocalCluster:
    """A new Ray on this machine alone, on loopback."""

    machine: Machine
    token: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)

    def start(self, setup: Setup) -> None:
        _start_head(setup, self.machine)


@dataclass(frozen=True, kw_only=True)
class HeadNode:
    """A new Ray that trains nothing itself, and waits for the named nodes to join."""

    ip: str
    nodes: tuple[str, ...]
    token: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)

    def start(self, setup: Setup) -> None:
        import ray

        _start_head(setup, Machine(cpus=0, memory=_OBJECT_STORE_BYTES, address=self.ip))
        setup.send(Credentials(ray.get_runtime_context().gcs_address, self.token))
        while absent := set(self.nodes) - {node["NodeName"] for node in ray.nodes()}:
            setup.send(Waiting(f"{', '.join(sorted(absent))} to join"))
            time.sleep(0.2)


@dataclass(frozen=True, kw_only=True)
class ExistingCluster:
    """The user's running cluster. Ray needs the driver to be on one of its nodes."""

    address: str
    token: None = None

    def start(self, setup: Setup) -> None:
        from ray.exceptions import AuthenticationError

        try:
            _init(setup, address=self.address, runtime_env={"env_vars": ONE_THREAD | _ONE_HEAP})
        except AuthenticationError as error:
            raise HpcgnnError(
                f"The Ray cluster at {self.address} needs its token. Set RAY_AUTH_TOKEN_PATH to "
                "the file that holds it, or RAY_AUTH_MODE=disabled if the cluster has none."
            ) from error
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise HpcgnnError(
                f"Cannot join the Ray cluster at {self.address}. Run this on one of its nodes, "
                f"with the same Ray and Python. {str(error).partition(chr(10))[0]}"
            ) from error


@dataclass(frozen=True, kw_only=True)
class WorkerNode:
    """One node of a `HeadNode`'s cluster."""

    head: str
    machine: Machine
    token: str = field(repr=False)

    def start(self, setup: Setup) -> Callable[[], bool]:
        """Returns a function that tells whether the node still lives."""
        # Private API, because `ray start --address` either probes for a public address or, told
        # not to, refuses to run.
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        parameters = RayParams(
            gcs_address=self.head,
            node_ip_address=self.machine.address,
            node_name=self.machine.name,
            num_cpus=self.machine.cpus,
            num_gpus=self.machine.gpus,
            memory=self.machine.memory,
            object_store_memory=_OBJECT_STORE_BYTES,
            temp_dir=str(setup.folder / RAY_FOLDER),
            # Any free ports, so that jobs can share a node.
            node_manager_port=0,
            min_worker_port=0,
            max_worker_port=0,
            dashboard_agent_listen_port=0,
        )
        with _training_only(setup):
            node = Node(parameters, head=False, shutdown_at_exit=False, spawn_reaper=False)
        return lambda: not node.dead_processes()


Start = LocalCluster | HeadNode | ExistingCluster | WorkerNode


def _start_head(setup: Setup, machine: Machine) -> None:
    with _training_only(setup):
        _init(
            setup,
            address="local",
            num_cpus=machine.cpus,
            num_gpus=machine.gpus,
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            _memory=machine.memory,
            _node_ip_address=machine.address,
            _temp_dir=str(setup.folder / RAY_FOLDER),
        )


@contextmanager
def _training_only(setup: Setup) -> Iterator[None]:
    """Start a node without the daemons that no launch uses, for which Ray has no options.

    They are the autoscaler, the sender of usage statistics, and the relay of workers' output. The
    workers inherit their environment from the raylet. As a `runtime_env` it would make Ray discard
    the workers that it starts ahead of time, and import itself twice in each new one.
    """
    from ray._private.node import Node

    start_raylet = Node.start_raylet

    def start_raylet_for_workers(node: Node, *args: Any, **options: Any) -> None:
        with patch.dict(os.environ, _ONE_HEAP, HOME=setup.home):
            start_raylet(node, *args, **options)
        for module in setup.modules:
            import_module(module)
        # Ray itself would look for its first node only once a second.
        while not (node.dead_processes() or node.get_gcs_client().get_all_node_info()):
            time.sleep(0.02)

    unused = ["start_monitor", "start_api_server"]
    if not setup.verbose:
        unused.append("start_log_monitor")
    skipped: dict[str, Any] = dict.fromkeys(unused, lambda *_, **__: None)
    with patch.multiple(Node, start_raylet=start_raylet_for_workers, **skipped):
        yield


def _init(setup: Setup, **options: Any) -> None:
    import ray

    ray.init(
        log_to_driver=setup.verbose,
        logging_level=logging.INFO if setup.verbose else logging.WARNING,
        **options,
    )
