"""Looking at a running Ray from its driver."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ray

from hpcgnn.cluster.machine import Machine
from hpcgnn.environment import seconds_to_start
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
    answers = ask_each(dict.fromkeys(machines, check)).items()
    if faults := [f"Node {machine.name} {fault}." for machine, fault in answers if fault]:
        raise HpcgnnError("\n".join(faults))


def ask_each[Answer](questions: Mapping[Machine, Callable[[], Answer]]) -> dict[Machine, Answer]:
    """Run each function on its machine, all at once."""
    # A process that has looked at the GPUs could not be given other ones later, so each ends.
    remote: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(lambda question: question())
    asked = {
        machine: remote.options(resources=on_machine(machine.address)).remote(question)
        for machine, question in questions.items()
    }
    answers = {}
    for machine, answer in asked.items():
        try:
            answers[machine] = ray.get(answer, timeout=seconds_to_start() + _SECONDS_TO_ANSWER)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise HpcgnnError(f"Node {machine.name} cannot run hpcgnn: {cause}.") from error
    return answers
