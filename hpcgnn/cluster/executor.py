"""Working through a schedule, on Ray or in this process."""

import threading
import time
import uuid
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hpcgnn import __version__
from hpcgnn.claims import Claims
from hpcgnn.cluster.events import Notice, OnEvent
from hpcgnn.cluster.gpu_check import admit, check_gpus, check_own_gpu
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer
from hpcgnn.cluster.schedule import Schedule
from hpcgnn.cluster.sharing import SharedWork
from hpcgnn.cluster.starts import LocalCluster, Start
from hpcgnn.cluster.supervisor import RayFailed, Send, run_with_ray
from hpcgnn.data.info import Dataset
from hpcgnn.environment import fast_path_set, may_use_fast_path
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.store.failures import Failure
from hpcgnn.store.run_environment import RunEnvironment

_SECONDS_FOR_A_NETWORK_DISK = 5
_SECONDS_BETWEEN_TRIES = 0.2


@dataclass(frozen=True, kw_only=True)
class Executor:
    """Ray, Optuna and torch are imported only in the process that needs them."""

    requests: list[RunRequest]
    studies: list[StudySpec]
    at_once: int
    env: RunEnvironment
    deadline: float | None = None
    """On `time.monotonic`, which all processes of a machine share."""

    @property
    def runs(self) -> list[RunSpec]:
        """A study's trials are not known yet, so a typical one stands for them."""
        return [
            *(request.spec for request in self.requests),
            *(s.typical_run for s in self.studies),
        ]

    @property
    def datasets(self) -> list[Dataset]:
        return list(dict.fromkeys(run.dataset for run in self.runs))

    @property
    def _needs_gpus(self) -> bool:
        return bool(self.studies) or any(run.record.uses_gpu for run in self.runs)

    def run_on_ray(self, start: Start, on_message: Send, *, verbose: bool) -> None:
        shared = (
            None if isinstance(start, LocalCluster) else self.env.store.scratch / uuid.uuid4().hex
        )
        try:
            driver, scratch = partial(self._drive, shared), [shared] if shared else []
            run_with_ray(start, driver, on_message, verbose=verbose, scratch=scratch)
        except RayFailed as error:
            log = self.env.store.logs / f"ray-{time.strftime('%Y%m%d-%H%M%S')}.log"
            try:
                with self.env.store.writing(log) as file:
                    file.write(error.log.encode())
            except HpcgnnError as unlogged:
                raise HpcgnnError(f"{error} {unlogged}") from error
            raise HpcgnnError(f"{error} Finished runs are kept. Its log is {log}") from error

    def run_locally(self, machine: Machine, on_event: OnEvent) -> None:
        """One run at a time in this process, unless one needs several workers, and so Ray."""
        placer = self._placer([machine])
        if any(placer.resources(run).workers > 1 for run in self.runs):
            self.run_on_ray(LocalCluster(machine=machine), on_event, verbose=False)
            return
        if machine.gpus and self._needs_gpus:
            fast_path = may_use_fast_path()
            report = check_own_gpu(fast_path=fast_path)
            (machine,) = admit({machine: report}, on_event, fast_path=fast_path)
        with closing(self.schedule([machine], on_event)) as schedule:
            poison = self._work_through(schedule, machine)
        if poison:
            # Only Ray's workers can be replaced.
            on_event(Notice(f"{poison}. The work goes on in new processes."))
            self.run_on_ray(LocalCluster(machine=machine), on_event, verbose=False)

    def schedule(
        self, machines: list[Machine], on_event: OnEvent, claims: Claims | None = None
    ) -> Schedule:
        store, studies = self.env.store, []
        claims = claims or Claims(store.root)
        if self.studies:
            from hpcgnn.search.study import Study

            studies = [Study(spec, store, self.env.data, claims) for spec in self.studies]
        return Schedule(
            self.requests,
            studies,
            machines=machines,
            placer=self._placer(machines),
            shared=SharedWork(store, claims),
            on_event=on_event,
            deadline=self.deadline,
        )

    def _placer(self, machines: list[Machine]) -> Placer:
        runs = [request.spec for request in self.requests]
        return Placer(machines, runs, self.at_once, [study.typical_run for study in self.studies])

    def _work_through(self, schedule: Schedule, machine: Machine) -> Failure | None:
        """Returns early, with the failure, if one has poisoned this process."""
        from hpcgnn.execute import execute

        while not schedule.is_over:
            if attempt := schedule.take():
                device = "cuda:0" if attempt.resources.gpus else "cpu"
                env = replace(self.env, device=device, in_blocks=attempt.resources.in_blocks)
                with fast_path_set(machine.has_fast_path and may_use_fast_path()):
                    outcome = execute(attempt.request, env, partial(schedule.advance, attempt))
                schedule.end(attempt, outcome)
                if isinstance(outcome, Failure) and outcome.kind == "lost":
                    return outcome
            elif schedule.is_stranded:
                break
            elif not schedule.is_over:
                time.sleep(_SECONDS_BETWEEN_TRIES)
        return None

    def _drive(self, shared: Path | None, on_event: OnEvent, stop: threading.Event) -> None:
        from hpcgnn.cluster.driver import drive
        from hpcgnn.cluster.nodes import ask_each, check_each, live_machines

        if not (machines := live_machines()):
            raise HpcgnnError("No node of the Ray cluster offers a CPU.")
        if shared:
            shared.mkdir(parents=True)
            check = partial(_node_fault, shared, self.env, self.datasets, __version__)
            check_each(machines, check)
        if machines[0].gpus and self._needs_gpus:
            fast_path = may_use_fast_path()
            checks = {m: partial(check_gpus, m.gpus, fast_path=fast_path) for m in machines}
            machines = admit(ask_each(checks), on_event, fast_path=fast_path)
        with closing(self.schedule(machines, on_event)) as schedule:
            drive(schedule, self.env, shared or Path.cwd(), stop)


def _node_fault(
    marker: Path, env: RunEnvironment, datasets: list[Dataset], version: str
) -> str | None:
    """Runs on each node. A folder of the same name on its own disk would swallow the results."""
    store, data = env.store, env.data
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
