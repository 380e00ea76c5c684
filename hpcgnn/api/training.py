"""Training what a plan lacks: one run here, or a grid on Ray."""

import os
import re
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcgnn.api.datasets import fetch_described
from hpcgnn.api.planning import Launch, plan
from hpcgnn.cluster.events import Ended, Event, Notice, OnEvent, Unwritable, ignore
from hpcgnn.cluster.executor import Executor
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.starts import ExistingCluster, LocalCluster, Start
from hpcgnn.data.cache import DataCache
from hpcgnn.errors import CannotWrite, HpcgnnError
from hpcgnn.plan.grid import Grid
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.expiry import expire, renew
from hpcgnn.store.failures import Failure
from hpcgnn.store.layout import Store
from hpcgnn.store.plans import write_plan
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.store.runs import read_runs
from hpcgnn.store.upkeep import tidy, tidying, upgrade_runs
from hpcgnn.train.result import Artifact

_BYTES_OF_A_ROW = 32_000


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
        renew(data.pin_path(dataset))
    for folder in (data.root / "pinned", store.root / "submissions", store.scratch):
        expire(folder)
    tidy(store)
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
        upgrade_runs(store, lambda text: on_event(Notice(text)))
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

    deadline = time.monotonic() + 60 * planned.time_budget if planned.time_budget else None
    if executor := prepare(planned, on_event):
        executor = replace(executor, deadline=deadline)
        with tidying(planned.store):
            if start:
                executor.run_on_ray(start, listen, verbose=verbose)
            else:
                executor.run_locally(Machine.detect(), listen)
        tidy(planned.store)
    ended = planned.refreshed()
    unfinished = ended.runs.keys() - ended.contents.finished
    ended.contents.failures.update({key: heard[key] for key in heard.keys() & unfinished})
    return ended
