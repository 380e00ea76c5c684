"""Looking at a running Ray from its driver."""

from collections.abc import Callable, Iterable

import ray

from hpcgnn.cluster.machine import Machine
from hpcgnn.errors import HpcgnnError

_SECONDS_TO_ANSWER = 120


def live_machines() -> list[Machine]:
    """The nodes that can train: those with GPUs if there are any, or else those with cores."""
    machines = {
        node["NodeManagerAddress"]: Machine(
            name=node["NodeManagerHostname"],
            address=node["NodeManagerAddress"],
            cpus=int(node["Resources"]["CPU"]),
            gpus=int(node["Resources"].get("GPU", 0)),
            memory=int(node["Resources"].get("memory", 0)),
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
    }
    return [m for m in machines.values() if m.gpus] or list(machines.values())


def on_machine(address: str) -> dict[str, float]:
    """A resource request that only this machine meets."""
    return {f"node:{address}": 0.001}


def check_each(machines: Iterable[Machine], check: Callable[[], str | None]) -> None:
    """Run `check` on every machine, and refuse by name those on which it finds a fault."""
    remote = ray.remote(num_cpus=0, max_retries=0)(lambda: check())
    answers = {m: remote.options(resources=on_machine(m.address)).remote() for m in machines}
    faults = []
    for machine, answer in answers.items():
        try:
            fault = ray.get(answer, timeout=_SECONDS_TO_ANSWER)
        except ray.exceptions.RayError as error:
            fault = f"cannot run hpcgnn: {str(error).strip().splitlines()[-1]}"
        if fault:
            faults.append(f"Node {machine.name} {fault}.")
    if faults:
        raise HpcgnnError("\n".join(faults))
