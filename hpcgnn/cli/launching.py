"""The four things that `hpcgnn launch` can do with a plan."""

import json
import os
import shlex
import signal
import sys
from collections.abc import Callable
from typing import Any

import typer

from hpcgnn import api
from hpcgnn.api.slurm import launch_in_job
from hpcgnn.cli import views
from hpcgnn.cli.progress import showing_progress
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.starts import Credentials

_REQUEUE = 75
"""The exit code that the batch script answers with `scontrol requeue`."""


def plan(grid: str, **options: Any) -> api.Launch:
    """It generates any graph that is not in the cache yet."""
    with showing_progress(activity="planning"):
        return api.plan(grid, **options)


def dry_run(planned: api.Launch, allocation: api.Allocation | None, address: str | None) -> None:
    machines = allocation.machines() if allocation else None if address else [Machine.detect()]
    views.show_dry_run(planned, machines)
    if allocation:
        _mention_default_cores(allocation)
        print(shlex.join(api.submission(planned, allocation)))


def here(planned: api.Launch, address: str | None, *, verbose: bool) -> None:
    with showing_progress() as display:
        display.say(views.outlook(planned))
        ended = api.launch(planned, address=address, on_event=display, verbose=verbose)
    _end(ended)


def submit(planned: api.Launch, allocation: api.Allocation) -> None:
    _mention_default_cores(allocation)
    with showing_progress(activity="submitting") as display:
        display.say(views.outlook(planned))
        job = api.submit(planned, allocation, on_event=display)
    if job is None:
        _end(planned)
    else:
        print(f"Submitted Slurm job {job.job_id}. Its log is {job.log}")


def keep_stdout_for_nodes() -> Callable[[Credentials], None]:
    """The script pipes stdout to the nodes, so all that is meant for people goes to stderr."""
    to_nodes = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send_credentials(credentials: Credentials) -> None:
        os.write(to_nodes, f"{json.dumps(credentials)}\n".encode())

    return send_credentials


def in_job(
    planned: api.Launch, send_credentials: Callable[[Credentials], None], *, verbose: bool
) -> None:
    # A shell starts its background commands with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with showing_progress() as display:
        display.say(views.outlook(planned))
        result = launch_in_job(planned, send_credentials, on_event=display, verbose=verbose)
    if result.wants_requeue:
        print(
            "Time is running out. The runs in progress are saved, and the job asks for a requeue."
        )
        raise typer.Exit(_REQUEUE)
    _end(result.ended)


def _mention_default_cores(allocation: api.Allocation) -> None:
    if cores := allocation.cpus_for_gpus:
        text = f"Without --cpus, the job asks for {cores} cores a node, to feed its GPUs."
    elif not allocation.names_cpus:
        text = "Each run needs a core. Without --cpus, a node gives Slurm's default, often one."
    else:
        return
    print(text, file=sys.stderr)


def _end(ended: api.Launch) -> None:
    views.show_ending(ended)
    if not ended.is_usable:
        raise typer.Exit(1)
