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


_NODES, _EDGES, _FILES = "The nodes' columns", "The edges' columns", "How the files are written"


def _column(help: str, panel: str = _NODES) -> Any:
    return typer.Option(metavar="COL", help=help, show_default=False, rich_help_panel=panel)


def _of_files(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=_FILES)


@app.command("import")
def import_dataset(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the dataset.")],
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="The nodes as CSV, TSV, Parquet or Excel. Or a whole graph: GraphML, GEXF, GML, "
            "npz, an OGB folder, or a workbook with the sheets nodes and edges.",
        ),
    ] = None,
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The edges, a pair of ids in each row.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Ids and their classes, if the nodes' file lacks them."),
    ] = None,
    id: Annotated[
        str | None, _column("The ids. By default id, or the column that the edges refer to.")
    ] = None,
    label: Annotated[
        str | None, _column("The classes, empty where unknown. By default label or class.")
    ] = None,
    split: Annotated[str | None, _column("A column of train, val and test.")] = None,
    time: Annotated[
        str | None, _column("Train on the earliest 60% by this column, and test on the last 20%.")
    ] = None,
    ignore: Annotated[list[str] | None, _column("A column to leave out. Repeatable.")] = None,
    category: Annotated[
        list[str] | None, _column("Categories, whatever they look like. Repeatable.")
    ] = None,
    text: Annotated[list[str] | None, _column("Text, to be read word by word. Repeatable.")] = None,
    number: Annotated[
        list[str] | None, _column("Numbers, even if they look like ids. Repeatable.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="A label that means none, such as NA. Repeatable.",
            rich_help_panel=_NODES,
        ),
    ] = None,
    source: Annotated[str | None, _column("Where each edge starts.", _EDGES)] = None,
    target: Annotated[str | None, _column("Where each edge ends.", _EDGES)] = None,
    weight: Annotated[
        str | None, _column("The weights, or '' for none. By default weight.", _EDGES)
    ] = None,
    edge_type: Annotated[
        str | None, _column("The types, or '' for none. By default type or relation.", _EDGES)
    ] = None,
    directed: Annotated[
        bool | None,
        typer.Option(
            "--directed/--undirected",
            help="Whether edges have a direction. By default only if the file says so.",
            show_default=False,
            rich_help_panel=_EDGES,
        ),
    ] = None,
    decimal: Annotated[
        str | None, _of_files(metavar="MARK", help="'.' or ',', where a file leaves it open.")
    ] = None,
    date_format: Annotated[
        str | None, _of_files(metavar="FORMAT", help="Of dates that are not ISO, as %d/%m/%Y.")
    ] = None,
    encoding: Annotated[
        str | None, _of_files(metavar="NAME", help="Of text that is not UTF-8, such as cp1252.")
    ] = None,
    no_header: Annotated[
        bool, _of_files("--no-header", help="The nodes' first row is data. Columns count from 1.")
    ] = False,
    adjacency_list: Annotated[
        bool, _of_files("--adjacency-list", help="Each row of edges is a node and its neighbours.")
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
            labels=labels,
            id=id,
            label=label,
            split=split,
            time=time,
            source=source,
            target=target,
            weight=weight,
            edge_type=edge_type,
            ignore=ignore or (),
            category=category or (),
            text=text or (),
            number=number or (),
            unlabelled=unlabelled or (),
            decimal=decimal,
            date_format=date_format,
            encoding=encoding,
            no_header=no_header,
            adjacency_list=adjacency_list,
            directed=directed,
            on_event=events.append,
        )
    print(f"Imported {name}.", *(e.text for e in events if isinstance(e, Notice)), sep="\n")
