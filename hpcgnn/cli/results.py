"""The commands that read a store."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from hpcgnn.cli.options import DEFAULT_STORE, Folder, Force
from hpcgnn.words import counted


def status(folder: Folder = DEFAULT_STORE) -> None:
    """Show what is done, failed and missing. It works while a launch runs."""
    from hpcgnn import api
    from hpcgnn.cli import views

    views.show_status(api.status(folder))


def report(
    folder: Folder = DEFAULT_STORE,
    figures: Annotated[bool, typer.Option(help="Figures take longer than tables.")] = True,
    force: Force = False,
) -> None:
    """Print the tables, and write them with the figures and a page to DIR/report/."""
    from hpcgnn import api
    from hpcgnn.cli import views
    from hpcgnn.cli.progress import showing_progress

    built = api.tables(folder)
    views.show_tables(built)
    with showing_progress(activity="writing the report") as display:
        api.report(built, figures=figures, force=force, on_event=display)
    views.show_saved(built)


def export_studies(
    to: Annotated[Path, typer.Option(metavar="FILE.db", help="The SQLite file to write.")],
    folder: Folder = DEFAULT_STORE,
    force: Force = False,
) -> None:
    """Write the searches as a database that optuna-dashboard opens."""
    from hpcgnn import api

    count = counted(api.export_studies(folder, to=to, force=force), "study", "studies")
    print(f"Exported {count}. To view: optuna-dashboard {shlex.quote(f'sqlite:///{to}')}")
