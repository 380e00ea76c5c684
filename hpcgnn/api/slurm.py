"""A launch as a Slurm job: submitting it, and being it."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hpcgnn.api.training import Launch, prepare, run_launch
from hpcgnn.cluster import slurm
from hpcgnn.cluster.allocation import job_head
from hpcgnn.cluster.events import Ended, Event, OnEvent, ignore
from hpcgnn.cluster.starts import Credentials
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.failures import Failure
from hpcgnn.store.jobs import JobRecord, write_job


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
    """Fetch the data here, since compute nodes have no internet, and submit what is missing."""
    if machines := allocation.machines():
        planned.placer(machines)
    if prepare(planned, on_event) is None:
        return None
    planned.store.logs.mkdir(exist_ok=True)
    job_id = slurm.submit(submission(planned, allocation))
    log = slurm.log_path(planned.store.logs, job_id)
    job = JobRecord(job_id=job_id, log=str(log), last_word="submitted")
    write_job(planned.store, job, replace=False)
    return job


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
        with suppress(HpcgnnError):
            write_job(planned.store, JobRecord(job_id=job_id, log=log, last_word=last_word))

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
    note("finished" if ended.is_complete else "finished with failed runs")
    return JobResult(ended, wants_requeue=False)
