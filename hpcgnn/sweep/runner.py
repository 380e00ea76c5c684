"""Working through a schedule, on Ray or in this process."""

from dataclasses import dataclass
from functools import partial

from hpcgnn.cluster.local import run_on_local_ray
from hpcgnn.cluster.machine import Machine
from hpcgnn.data.cache import DataCache
from hpcgnn.store.layout import Store
from hpcgnn.sweep.events import OnEvent
from hpcgnn.sweep.schedule import Job, Schedule


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Ray and torch are imported only in the process that needs them."""

    jobs: list[Job]
    machine: Machine
    store: Store
    data: DataCache

    def on_ray(self, on_event: OnEvent, *, verbose: bool) -> None:
        run_on_local_ray(self._drive, self.machine, on_event, verbose=verbose)

    def in_this_process(self, on_event: OnEvent) -> None:
        from hpcgnn.execute import execute

        schedule = Schedule(self.jobs, self.machine, on_event)
        while job := schedule.take():
            on_epoch = partial(_advance, schedule, job)
            schedule.end(job, execute(job.spec, self.store, self.data, on_epoch))

    def _drive(self, on_event: OnEvent) -> None:
        from hpcgnn.sweep.driver import drive

        drive(Schedule(self.jobs, self.machine, on_event), self.store, self.data)


def _advance(schedule: Schedule, job: Job, epoch: int, best_score: float) -> None:
    schedule.advance(job, epoch)
