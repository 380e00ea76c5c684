"""A launch as a Slurm job: submitting it, and being it."""

import os
import signal
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hpcgnn.api.planning import Launch
from hpcgnn.api.training import prepare, run_launch
from hpcgnn.cluster import slurm
from hpcgnn.cluster.allocation import job_head
from hpcgnn.cluster.events import Ended, Event, Notice, OnEvent, ignore
from hpcgnn.cluster.starts import Credentials
from hpcgnn.data.cache import DataCache
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.spec import stable_hash
from hpcgnn.plan.submission import Submission
from hpcgnn.store.contents import STATUS_COLUMNS, Contents
from hpcgnn.store.failures import Failure
from hpcgnn.store.jobs import JobRecord, write_job
from hpcgnn.store.layout import Store
from hpcgnn.store.submissions import read_submission, write_submission


class _OutOfTime(KeyboardInterrupt):
    pass


class JobResult(NamedTuple):
    """How a job ended, or its latest start if it was requeued."""

    ended: Launch
    wants_requeue: bool


def submission(planned: Launch, allocation: slurm.Allocation) -> list[str]:
    """The sbatch command that runs this launch."""
    return slurm.sbatch_command(allocation, planned.options, planned.store.logs)


def submit(
    planned: Launch, allocation: slurm.Allocation, *, on_event: OnEvent = ignore
) -> JobRecord | None:
    """Submit what is missing. The job trains this plan, whatever is edited or imported later.

    The data is fetched here, since compute nodes have no internet.
    """
    if machines := allocation.machines():
        planned.placer(machines)
    if prepare(planned, on_event) is None:
        return None
    planned.store.logs.mkdir(exist_ok=True)
    name = uuid.uuid4().hex[:20]
    _fix(planned, name)
    job_id, cluster = _sbatch(planned, allocation, name, on_event)
    log = slurm.log_path(planned.store.logs, job_id)
    job = JobRecord(job_id=job_id, cluster=cluster, log=str(log), last_word="submitted")
    write_job(planned.store, job, replace=False)
    return job


def _sbatch(
    planned: Launch, allocation: slurm.Allocation, name: str, on_event: OnEvent
) -> slurm.Submitted:
    """Cores that the user did not ask for are never the reason for a refusal."""
    cores = allocation.cpus_for_gpus
    while True:
        try:
            submitted = slurm.submit([*submission(planned, allocation), f"--submission={name}"])
        except slurm.JobRefused:
            if not cores or cores == 1:
                raise
            cores //= 2
            allocation = replace(allocation, cpus=cores)
        else:
            if cores and allocation.cpus:
                on_event(Notice(f"Slurm refused that many cores, so the job asks for {cores}."))
            return submitted


def plan_of_job(
    name: str | None,
    plan_now: Callable[[], Launch],
    *,
    out: Path,
    retry_failed: bool,
    time_budget: float | None = None,
    arguments: list[str],
) -> Launch:
    """The plan that was submitted under `name`. A bare sbatch gives none."""
    store = Store.at(out)
    submitted = _read(store, name) if name else _of_first_start(store, plan_now, arguments)
    sweep = submitted.expand(DataCache.default())
    return Launch(
        grid=submitted.grid,
        overrides=submitted.overrides,
        sweep=sweep,
        store=store,
        contents=Contents.of(store, [sweep.plan], STATUS_COLUMNS),
        retry_failed=retry_failed,
        grid_option=submitted.grid.name,
        time_budget=time_budget,
    )


def _of_first_start(store: Store, plan_now: Callable[[], Launch], options: list[str]) -> Submission:
    """The first start of a job, or of any task of its array, fixes the plan for all later ones."""
    cluster, job = os.environ.get("SLURM_CLUSTER_NAME"), os.environ["SLURM_JOB_ID"]
    of_job = stable_hash([cluster, job, options])
    if "SLURM_RESTART_COUNT" in os.environ and (submitted := read_submission(store, of_job)):
        return submitted
    # A rebuilt cluster gives out old ids again. The time tells those apart until a requeue.
    array = os.environ.get("SLURM_ARRAY_JOB_ID", job)
    of_array = stable_hash([cluster, array, os.environ.get("HPCGNN_SUBMIT_TIME"), options])
    if not read_submission(store, of_array):
        _fix(plan_now(), of_array)
    write_submission(store, of_job, submitted := _read(store, of_array), replace=True)
    return submitted


def _read(store: Store, name: str) -> Submission:
    if submitted := read_submission(store, name):
        return submitted
    raise HpcgnnError(
        f"This node cannot read what was submitted to the store {store.root}. Put --out on a "
        "file system that the login node and all others share, and submit again."
    )


def _fix(planned: Launch, name: str) -> None:
    for dataset in planned.sweep.plan.datasets.values():
        DataCache.default().pin(dataset)
    fixed = Submission.of(planned.grid, planned.overrides, planned.sweep)
    write_submission(planned.store, name, fixed, replace=False)


def launch_in_job(
    planned: Launch,
    send_credentials: Callable[[Credentials], None],
    *,
    on_event: OnEvent,
    verbose: bool,
) -> JobResult:
    """Drive the job's nodes until the work is done or Slurm's warning signal comes."""
    has_progressed = False

    def listen(message: Event | Credentials) -> None:
        nonlocal has_progressed
        if isinstance(message, Credentials):
            return send_credentials(message)
        has_progressed |= isinstance(message, Ended) and not isinstance(message.outcome, Failure)
        return on_event(message)

    def note(last_word: str) -> None:
        job_id, log = os.environ["SLURM_JOB_ID"], os.path.realpath("/dev/stderr")
        cluster = os.environ.get("SLURM_CLUSTER_NAME")
        job = JobRecord(job_id=job_id, cluster=cluster, log=log, last_word=last_word)
        with suppress(HpcgnnError):
            write_job(planned.store, job)

    def warn(*_: object) -> None:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        raise _OutOfTime

    note("started")
    try:
        signal.signal(signal.SIGUSR1, warn)
        ended = run_launch(planned, listen, job_head(), verbose=verbose)
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    except _OutOfTime:
        ended = planned.refreshed()
        if planned.time_budget and not ended.is_complete:  # which a requeue would spend again
            note("out of time within its time budget")
            return JobResult(ended, wants_requeue=False)
        if not ended.is_complete and os.environ.get("HPCGNN_REQUEUE") == "0":
            note("out of time, and it cannot be requeued")
            raise HpcgnnError(
                "Time ran out, and requeueing is disabled for this job. The runs in progress are "
                "saved, so submit it again to go on."
            ) from None
        if not ended.is_complete and has_progressed:
            note("out of time, to be requeued")
            return JobResult(ended, wants_requeue=True)
        if not ended.is_complete:
            note("out of time without progress")
            raise HpcgnnError(
                "Time ran out before any progress, so the job is not requeued. Ask for more."
            ) from None
    except (HpcgnnError, KeyboardInterrupt) as error:
        note(str(error).partition("\n")[0] or "interrupted")
        raise
    is_cut_short = planned.time_budget and not ended.contents.failures
    unfinished = "stopped by its time budget" if is_cut_short else "finished with failed runs"
    note("finished" if ended.is_complete else unfinished)
    return JobResult(ended, wants_requeue=False)
