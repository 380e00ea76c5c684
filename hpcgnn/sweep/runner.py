"""Working through a schedule, on Ray or in this process."""

from dataclasses import dataclass
from functools import partial

from hpcgnn.cluster.local import run_on_local_ray
from hpcgnn.cluster.machine import Machine
from hpcgnn.data.cache import DataCache
from hpcgnn.store.layout import Store
from hpcgnn.sweep.events import OnEvent
from hpcgnn.sweep.schedule import Schedule
from hpcgnn.sweep.search import StudySpec
from hpcgnn.train.order import Order


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Ray, Optuna and torch are imported only in the process that needs them."""

    orders: list[Order]
    studies: list[StudySpec]
    machine: Machine
    threads: int
    store: Store
    data: DataCache

    def on_ray(self, on_event: OnEvent, *, verbose: bool) -> None:
        run_on_local_ray(self._drive, self.machine, on_event, verbose=verbose)

    def in_this_process(self, on_event: OnEvent) -> None:
        from hpcgnn.execute import execute

        schedule = self.schedule(on_event)
        while job := schedule.take():
            on_epoch = partial(schedule.advance, job)
            schedule.end(job, execute(job.order, self.store, self.data, on_epoch))

    def schedule(self, on_event: OnEvent) -> Schedule:
        studies = []
        if self.studies:
            from hpcgnn.sweep.study import Study

            studies = [Study(spec, self.store, self.data) for spec in self.studies]
        return Schedule(
            self.orders, studies, machine=self.machine, threads=self.threads, on_event=on_event
        )

    def _drive(self, on_event: OnEvent) -> None:
        from hpcgnn.sweep.driver import drive

        drive(self.schedule(on_event), self.store, self.data)
