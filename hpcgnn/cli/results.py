"""The commands that read a store."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from hpcgnn.cli.options import DEFAULT_STORE, Folder


def status(folder: Folder = DEFAULT_STORE) -> None:
    """Show what is done, failed and missing. It works while a launch runs."""
    from hpcgnn import api
    from hpcgnn.cli import views

    views.show_status(api.status(folder))


def report(folder: Folder = DEFAULT_STORE) -> None:
    """Print the tables and save them in DIR/report/."""
    from hpcgnn import api
    from hpcgnn.cli import views

    views.show_report(api.report(folder))


def export_studies(
    to: Annotated[Path, typer.Option(metavar="FILE.db", help="The SQLite file to write.")],
    folder: Folder = DEFAULT_STORE,
) -> None:
    """Write the searches as a database that optuna-dashboard opens."""
    from hpcgnn import api

    count = api.export_studies(folder, to=to)
    print(f"Exported {count} studies. To view: optuna-dashboard {shlex.quote(f'sqlite:///{to}')}")
