"""`hpcgnn data`."""

from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(no_args_is_help=True, help="List, fetch and import datasets.")


@app.command("list")
def list_datasets() -> None:
    """Show the built-in and imported datasets."""
    from hpcgnn import api
    from hpcgnn.cli import views

    views.show_datasets(api.list_datasets())


@app.command()
def fetch(names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """Download datasets into the cache, which HPCGNN_DATA names."""
    from hpcgnn import api
    from hpcgnn.cli import views
    from hpcgnn.cli.progress import showing_progress

    with showing_progress() as display:
        datasets = api.fetch_datasets(names, on_event=display)
    views.show_datasets(dict.fromkeys(datasets, True))


def _column(help: str) -> Any:
    return typer.Option(metavar="COL", help=help, show_default=False)


@app.command("import")
def import_dataset(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the dataset.")],
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="The nodes as CSV, TSV or Parquet, or an npz file."),
    ],
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The edges, a pair of ids in each row.")
    ] = None,
    id: Annotated[str | None, _column("The nodes' ids. By default id, node_id or node.")] = None,
    label: Annotated[
        str | None, _column("The classes, empty where unknown. By default label or class.")
    ] = None,
    split: Annotated[str | None, _column("A column of train, val and test.")] = None,
    source: Annotated[str | None, _column("Where each edge starts.")] = None,
    target: Annotated[str | None, _column("Where each edge ends.")] = None,
    ignore: Annotated[list[str] | None, _column("A column to leave out. Repeatable.")] = None,
    category: Annotated[
        list[str] | None, _column("A column of categories, whatever it looks like. Repeatable.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A label that means none, such as NA. Repeatable."),
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="'.' or ',', where a file leaves it open.")
    ] = None,
    directed: Annotated[
        bool, typer.Option("--directed", help="Pass messages from source to target only.")
    ] = False,
) -> None:
    """Bring in a graph of your own, and say how it was understood."""
    from hpcgnn import api
    from hpcgnn.cli.progress import showing_progress
    from hpcgnn.cluster.events import Event, Notice

    events: list[Event] = []
    with showing_progress(activity="importing"):
        api.import_dataset(
            name,
            file,
            edges=edges,
            id=id,
            label=label,
            split=split,
            source=source,
            target=target,
            ignore=ignore or (),
            category=category or (),
            unlabelled=unlabelled or (),
            decimal=decimal,
            directed=directed,
            on_event=events.append,
        )
    print(f"Imported {name}.", *(e.text for e in events if isinstance(e, Notice)), sep="\n")
