"""Working through a schedule, on Ray or in this process."""

import threading
import time
import uuid
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hpcgnn import __version__
from hpcgnn.cluster.events import OnEvent
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer
from hpcgnn.cluster.schedule import Schedule
from hpcgnn.cluster.starts import Local, Start
from hpcgnn.cluster.supervisor import RayFailed, Send, run_with_ray
from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.job import Order
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.store.job_environment import JobEnvironment

_SECONDS_FOR_A_NETWORK_DISK = 5


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Ray, Optuna and torch are imported only in the process that needs them."""

    orders: list[Order]
    studies: list[StudySpec]
    at_once: int
    place: JobEnvironment

    @property
    def runs(self) -> list[RunSpec]:
        """A study's trials are not known yet, so a typical one stands for them."""
        return [*(order.spec for order in self.orders), *(s.typical_run for s in self.studies)]

    @property
    def datasets(self) -> list[Dataset]:
        return list(dict.fromkeys(run.dataset for run in self.runs))

    def on_ray(self, start: Start, on_message: Send, *, verbose: bool) -> None:
        shared = None if isinstance(start, Local) else self.place.store.scratch / uuid.uuid4().hex
        try:
            job, scratch = partial(self._drive, shared), [shared] if shared else []
            run_with_ray(start, job, on_message, verbose=verbose, scratch=scratch)
        except RayFailed as error:
            log = self.place.store.logs / f"ray-{time.strftime('%Y%m%d-%H%M%S')}.log"
            with self.place.store.writing(log) as file:
                file.write(error.log.encode())
            raise HpcgnnError(f"{error} Finished runs are kept. Its log is {log}") from error

    def on_this_machine(self, machine: Machine, on_event: OnEvent) -> None:
        """One run at a time in this process, unless one needs several workers, and so Ray."""
        placer = Placer([machine], self.runs, self.at_once)
        if any(placer.demand(run).workers > 1 for run in self.runs):
            self.on_ray(Local(machine=machine), on_event, verbose=False)
            return
        from hpcgnn.execute import execute

        schedule = self.schedule([machine], on_event)
        place = replace(self.place, device="cuda:0" if machine.gpus else "cpu")
        while job := schedule.take():
            on_epoch = partial(schedule.advance, job)
            schedule.end(job, execute(job.order, place, on_epoch))

    def schedule(self, machines: list[Machine], on_event: OnEvent) -> Schedule:
        studies = []
        if self.studies:
            from hpcgnn.search.study import Study

            studies = [Study(spec, self.place.store, self.place.data) for spec in self.studies]
        placer = Placer(machines, self.runs, self.at_once)
        return Schedule(self.orders, studies, machines=machines, placer=placer, on_event=on_event)

    def _drive(self, shared: Path | None, on_event: OnEvent, stop: threading.Event) -> None:
        from hpcgnn.cluster.driver import drive
        from hpcgnn.cluster.nodes import check_each, live_machines, with_gpu_memory

        if not (machines := live_machines()):
            raise HpcgnnError("No node of the Ray cluster offers a CPU.")
        if shared:
            shared.mkdir(parents=True)
            check = partial(_node_fault, shared, self.place, self.datasets, __version__)
            check_each(machines, check)
        machines = with_gpu_memory(machines)
        drive(self.schedule(machines, on_event), self.place, shared or Path.cwd(), stop)


def _node_fault(
    marker: Path, place: JobEnvironment, datasets: list[Dataset], version: str
) -> str | None:
    """Runs on each node. A folder of the same name on its own disk would swallow the results."""
    store, data = place.store, place.data
    if version != __version__:
        return f"has hpcgnn {__version__}, and the driver has {version}"
    deadline = time.monotonic() + _SECONDS_FOR_A_NETWORK_DISK
    while not marker.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    if not marker.exists():
        return f"cannot see the store {store.root}. Put --out on a file system that all nodes share"
    if lacking := [dataset.name for dataset in datasets if not data.holds(dataset)]:
        return (
            f"cannot see {', '.join(lacking)} in the dataset cache {data.root}. "
            "Put HPCGNN_DATA on a file system that all nodes share"
        )
    return None
