"""`hpcgnn launch` and `hpcgnn train`."""

import sys
from functools import partial
from typing import Annotated, Any

import typer

from hpcgnn.cli.options import (
    DEFAULT_STORE,
    Assignments,
    Out,
    RetryFailed,
    parse_names,
    parse_seeds,
    parse_settings,
)
from hpcgnn.errors import HpcgnnError


def _for_slurm(text: str, *names: str, **details: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Slurm", **details)


def launch(
    grid: Annotated[
        str,
        typer.Option(metavar="NAME|FILE.toml", help="demo, paper, full, best, noise or a file."),
    ],
    datasets: Annotated[
        str | None, typer.Option(metavar="A,B", help="Replace the grid's datasets.")
    ] = None,
    models: Annotated[
        str | None, typer.Option(metavar="A,B", help="Replace the grid's models.")
    ] = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="0,1,2", help="Replace the grid's seeds; 0-9 is a range.")
    ] = None,
    assignments: Assignments = None,
    out: Out = DEFAULT_STORE,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what is done, and what would run where.")
    ] = False,
    time_budget: Annotated[
        float | None,
        typer.Option(metavar="MINUTES", help="Stop then, and choose among the finished trials."),
    ] = None,
    retry_failed: RetryFailed = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Ray's own output.")] = False,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Join a Ray cluster that is running.")
    ] = None,
    slurm: Annotated[bool, _for_slurm("Submit the launch as a Slurm job.", "--slurm")] = False,
    nodes: Annotated[int | None, _for_slurm("Nodes.", metavar="N", min=1)] = None,
    gpus: Annotated[int | None, _for_slurm("GPUs on each node.", metavar="N", min=0)] = None,
    cpus: Annotated[int | None, _for_slurm("Cores on each node.", metavar="N", min=1)] = None,
    memory: Annotated[str | None, _for_slurm("Memory on each node.", metavar="64G")] = None,
    time: Annotated[str | None, _for_slurm("The limit of each turn.", metavar="H:MM:SS")] = None,
    partition: Annotated[str | None, _for_slurm("The partition.", metavar="NAME")] = None,
    account: Annotated[str | None, _for_slurm("The account to charge.", metavar="NAME")] = None,
    sbatch: Annotated[
        list[str] | None,
        _for_slurm("One more option, as in --sbatch=--qos=long.", metavar="OPTION"),
    ] = None,
    in_job: Annotated[bool, typer.Option("--in-job", hidden=True)] = False,
    submission: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Train every run of a grid that the results folder lacks."""
    from hpcgnn import api
    from hpcgnn.api.slurm import plan_of_job
    from hpcgnn.cli import launching

    send_credentials = launching.keep_stdout_for_nodes() if in_job else None
    allocation = api.Allocation(
        nodes=nodes,
        gpus=gpus,
        cpus=cpus,
        memory=memory,
        time=time,
        partition=partition,
        account=account,
        extra=tuple(sbatch or ()),
    )
    if slurm + in_job + (address is not None) > 1:
        raise HpcgnnError("Choose one of --slurm, --address and the batch script.")
    if allocation != api.Allocation() and not slurm:
        raise HpcgnnError("Options such as --nodes and --gpus describe a Slurm job. Add --slurm.")
    plan = partial(
        launching.plan,
        grid,
        datasets=parse_names(datasets, "--datasets"),
        models=parse_names(models, "--models"),
        seeds=parse_seeds(seeds),
        settings=parse_settings(assignments),
        out=out,
        retry_failed=retry_failed,
        time_budget=time_budget,
    )
    if dry_run:
        launching.dry_run(plan(), allocation if slurm else None, address)
    elif slurm:
        launching.submit(plan(), allocation)
    elif send_credentials:
        planned = plan_of_job(
            submission,
            plan,
            out=out,
            retry_failed=retry_failed,
            time_budget=time_budget,
            arguments=sys.argv[1:],
        )
        launching.in_job(planned, send_credentials, verbose=verbose)
    else:
        launching.here(plan(), address, verbose=verbose)


def train(
    dataset: Annotated[str, typer.Option(metavar="NAME", help="See `hpcgnn data list`.")],
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="A built-in model such as gcn, a PyG layer or model, or module:Class.",
        ),
    ],
    seed: Annotated[int, typer.Option(metavar="N", help="Draws the split and the weights.")] = 0,
    assignments: Assignments = None,
    out: Out = DEFAULT_STORE,
    retry_failed: RetryFailed = False,
) -> None:
    """Train one run, into the same results folder as launch."""
    from hpcgnn import api
    from hpcgnn.cli import views
    from hpcgnn.cli.progress import showing_progress

    with showing_progress(announce_runs=False) as display:
        row = api.train(
            dataset,
            model,
            seed=seed,
            settings=parse_settings(assignments),
            out=out,
            retry_failed=retry_failed,
            on_event=display,
        )
    views.show_run(row)
