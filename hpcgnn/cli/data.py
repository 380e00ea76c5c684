"""`hpcgnn data`."""

from pathlib import Path
from typing import Annotated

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


@app.command("import")
def import_dataset(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the dataset.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An npz file.")],
) -> None:
    """Bring in a graph of your own."""
    from hpcgnn import api
    from hpcgnn.cli import views
    from hpcgnn.cli.progress import showing_progress

    with showing_progress() as display:
        dataset = api.import_dataset(name, file, on_event=display)
    views.show_datasets({dataset: True})
