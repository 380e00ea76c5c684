"""`hpcgnn launch` and `hpcgnn train`."""

from typing import Annotated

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


def launch(
    grid: Annotated[
        str,
        typer.Option(metavar="NAME|FILE.toml", help="demo, paper, full, best or your own file."),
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
        bool, typer.Option("--dry-run", help="List what is done and what would run.")
    ] = False,
    retry_failed: RetryFailed = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Ray's own output.")] = False,
) -> None:
    """Train every run of a grid that the results folder lacks."""
    from hpcgnn import api
    from hpcgnn.cli import views
    from hpcgnn.cli.progress import showing_progress

    planned = api.plan(
        grid,
        datasets=parse_names(datasets, "--datasets"),
        models=parse_names(models, "--models"),
        seeds=parse_seeds(seeds),
        settings=parse_settings(assignments),
        out=out,
        retry_failed=retry_failed,
    )
    if dry_run:
        views.show_dry_run(planned)
        return
    with showing_progress() as display:
        display.say(views.outlook(planned))
        ended = api.launch(planned, on_event=display, verbose=verbose)
    views.show_ending(ended)
    if not ended.is_complete:
        raise typer.Exit(1)


def train(
    dataset: Annotated[str, typer.Option(metavar="NAME", help="See `hpcgnn data list`.")],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="tag, sage, gcn, gat, gen, cheb, mlp or one-layer.")
    ],
    seed: Annotated[int, typer.Option(metavar="N", help="Draws the split and the weights.")] = 0,
    assignments: Assignments = None,
    out: Out = DEFAULT_STORE,
    retry_failed: RetryFailed = False,
) -> None:
    """Train one run in this process, into the same results folder as launch."""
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
