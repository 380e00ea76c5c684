"""Planning and training: one run here, or a grid on Ray."""

import os
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from hpcgnn.api.datasets import fetch_described
from hpcgnn.cluster.events import Ended, Event, Notice, OnEvent, Unwritable, ignore
from hpcgnn.cluster.executor import Executor
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer
from hpcgnn.cluster.starts import ExistingCluster, LocalCluster, Start
from hpcgnn.data.cache import DataCache
from hpcgnn.errors import CannotWrite, HpcgnnError
from hpcgnn.plan.expand import Overrides, Sweep, expand
from hpcgnn.plan.grid import Grid, load_grid
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.report.collect import RUN_COLUMNS, collect
from hpcgnn.report.papers.figures import pictured
from hpcgnn.store.artifacts import read_artifact
from hpcgnn.store.contents import STATUS_COLUMNS, Contents, Tally
from hpcgnn.store.failures import Failure
from hpcgnn.store.layout import Store
from hpcgnn.store.plans import read_plans, write_plan
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.store.runs import index_runs, read_runs, upgrade_runs
from hpcgnn.train.result import Artifact

_BYTES_OF_A_ROW = 32_000


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The work that a grid asks for, beside what the store holds of it."""

    grid: Grid
    overrides: Overrides
    sweep: Sweep
    store: Store
    contents: Contents
    retry_failed: bool
    grid_option: str
    """The grid's name or path, as it was given."""

    @property
    def options(self) -> list[str]:
        """The same launch on a command line."""
        options = [f"--grid={self.grid_option}", *self.overrides.options()]
        options += [f"--out={self.store.root}"]
        return [*options, "--retry-failed"] if self.retry_failed else options

    def refreshed(self) -> Self:
        return replace(self, contents=Contents.of(self.store, [self.sweep.plan], STATUS_COLUMNS))

    @property
    def to_train(self) -> list[RunSpec]:
        return [
            spec
            for run_id, spec in self.sweep.runs.items()
            if self.contents.needs_training(run_id, retry_failed=self.retry_failed)
        ]

    @property
    def to_search(self) -> list[StudySpec]:
        studies = self.sweep.studies.items()
        return [spec for key, spec in studies if self.contents.conclusion(*key) is None]

    @property
    def fruitless(self) -> list[StudySpec]:
        """The studies that spent their budget without one finished trial."""
        endings = (
            (self.contents.conclusion(*key), spec) for key, spec in self.sweep.studies.items()
        )
        return [spec for conclusion, spec in endings if conclusion and not conclusion.choice]

    @property
    def to_picture(self) -> list[RunSpec]:
        """Finished runs to train again, for the embeddings that the store's report lacks."""
        specs = dict(self.sweep.runs)
        for (study_id, budget), study in self.sweep.studies.items():
            if record := self.contents.studies.get(study_id):
                specs |= {t.run_id: study.run(t.model, t.settings) for t in record.complete(budget)}
        plans = [*read_plans(self.store), self.sweep.plan]
        by_seed = (
            of_dataset["run_id"]
            for section in collect(plans, Contents.of(self.store, plans, RUN_COLUMNS))
            for runs in pictured(section)
            for of_dataset in runs.partition_by("dataset")
        )
        return [
            specs[run_ids[0]]
            for run_ids in by_seed
            if run_ids[0] in specs
            and not any(read_artifact(self.store, key, "embeddings") for key in run_ids)
        ]

    @property
    def at_once(self) -> int:
        """How many workers could train side by side."""
        studies = self.sweep.studies.values()
        trials = sum(s.search.parallel * s.typical_run.settings.workers for s in studies)
        return trials + sum(run.settings.workers for run in self.sweep.runs.values())

    def placer(self, machines: list[Machine]) -> Placer:
        """How the missing runs would lie on these machines. Refuses those that never could."""
        runs = [*self.to_train, *(study.typical_run for study in self.to_search)]
        return Placer(machines, runs, self.at_once)

    @property
    def tally(self) -> Tally:
        return self.contents.tally(self.sweep.runs)

    @property
    def is_complete(self) -> bool:
        return self.tally.done == len(self.sweep.runs) and not (self.to_search or self.fruitless)


def plan(
    grid: str | Path | Grid,
    *,
    datasets: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Path | str = "results",
    retry_failed: bool = False,
) -> Launch:
    """Check and expand a grid. Nothing is downloaded, and nothing is written to the store."""
    overrides = Overrides(datasets=datasets, models=models, seeds=seeds, settings=settings or {})
    loaded = grid if isinstance(grid, Grid) else load_grid(grid)
    sweep, store = expand(loaded, overrides, DataCache.default()), Store.at(out)
    return Launch(
        grid=loaded,
        overrides=overrides,
        sweep=sweep,
        store=store,
        contents=Contents.of(store, [sweep.plan], STATUS_COLUMNS),
        retry_failed=retry_failed,
        grid_option=grid.name if isinstance(grid, Grid) else str(grid),
    )


def launch(
    planned: Launch,
    *,
    address: str | None = None,
    on_event: OnEvent = ignore,
    verbose: bool = False,
) -> Launch:
    """Train what is missing, on a local Ray or the one at `address`, and say how things stand."""
    if address is not None and not re.fullmatch(r"[^/\s]+:\d+", address):
        raise HpcgnnError(f"The address of a Ray cluster is HOST:PORT, not {address!r}.")
    if address:
        return run_launch(planned, on_event, ExistingCluster(address=address), verbose=verbose)
    machine = Machine.detect()
    planned.placer([machine])
    return run_launch(planned, on_event, LocalCluster(machine=machine), verbose=verbose)


def train(
    dataset: str,
    model: str,
    *,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    out: Path | str = "results",
    retry_failed: bool = False,
    on_event: OnEvent = ignore,
) -> dict[str, Any]:
    """Train one run unless the store has it, and return its row. One worker needs no Ray."""
    grid = Grid(name="train", datasets=[dataset], models=[model], seeds=[seed])
    planned = plan(grid, settings=settings, out=out, retry_failed=retry_failed)
    if planned.is_complete:
        on_event(Notice("This run is already in the store."))
    planned.placer([Machine.detect()])
    ended = run_launch(planned, on_event, None)
    for failure in ended.contents.failures.values():
        hint = "" if planned.to_train else " That was earlier; --retry-failed tries it again."
        raise HpcgnnError(f"{failure}.{hint}")
    return read_runs(ended.store, among=ended.sweep.runs).row(0, named=True)


def prepare(planned: Launch, on_event: OnEvent) -> Executor | None:
    """Fetch the data and write the plan. Returns what there is to do, if anything."""
    store, sweep, data = planned.store, planned.sweep, DataCache.default()
    for dataset in sweep.plan.datasets.values():
        data.pin(dataset)
    for note in sweep.notes:
        on_event(Notice(note))
    embeddings: frozenset[Artifact] = frozenset(["embeddings"])
    requests = [
        RunRequest(spec, embeddings) if spec.run_id in sweep.pictured else RunRequest(spec)
        for spec in planned.to_train
    ]
    # While runs are missing, the best model is not known yet.
    for spec in planned.to_picture if planned.is_complete else ():
        on_event(Notice(f"{spec} is trained again, for the embeddings that the report shows."))
        requests.append(RunRequest(spec, embeddings))
    executor = Executor(
        requests=requests,
        studies=planned.to_search,
        at_once=planned.at_once,
        env=RunEnvironment(store, data),
    )
    fetch_described(data, executor.datasets, on_event)
    if executor.datasets:
        _check_writable(store)
        upgrade_runs(store)
    for path in store.set_damaged_aside():
        on_event(Notice(f"A damaged file was moved to {path}."))
    write_plan(store, sweep.plan)
    return executor if executor.datasets else None


def _check_writable(store: Store) -> None:
    probe = store.scratch / f"{uuid.uuid4().hex}.probe"
    try:
        with store.writing(probe) as file:
            file.write(os.urandom(_BYTES_OF_A_ROW))
    except CannotWrite as error:
        raise _unwritable(
            f"Cannot write in {store.root}: {getattr(error.__cause__, 'strerror', error)}."
        ) from error
    probe.unlink(missing_ok=True)


def _unwritable(cause: str) -> CannotWrite:
    return CannotWrite(
        f"{cause} The launch has stopped, and what was finished is kept. "
        "Launch again once the store can be written."
    )


def run_launch(
    planned: Launch, on_event: OnEvent, start: Start | None, *, verbose: bool = False
) -> Launch:
    """Train on the Ray that `start` gives, or else one run at a time on this machine."""
    # A failure whose record could not be written is still reported.
    heard: dict[str, Failure] = {}
    is_stopping = False

    def listen(event: Event) -> None:
        nonlocal is_stopping
        if isinstance(event, Unwritable) and not is_stopping:
            is_stopping = True
            raise _unwritable(event.cause)
        if isinstance(event, Ended) and isinstance(event.outcome, Failure):
            heard[event.outcome.run_id] = event.outcome
        on_event(event)

    executor = prepare(planned, on_event)
    if executor and start:
        executor.run_on_ray(start, listen, verbose=verbose)
    elif executor:
        executor.run_locally(Machine.detect(), listen)
    index_runs(planned.store)
    ended = planned.refreshed()
    unfinished = planned.sweep.runs.keys() - ended.contents.finished
    ended.contents.failures.update({key: heard[key] for key in heard.keys() & unfinished})
    return ended
