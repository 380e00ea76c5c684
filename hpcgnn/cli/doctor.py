"""`hpcgnn doctor`."""

import typer

from hpcgnn.cli.options import DEFAULT_STORE, Out
from hpcgnn.words import counted

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


def doctor(out: Out = DEFAULT_STORE) -> None:
    """Check that this machine will work, and say what to do where it will not."""
    from hpcgnn import api

    errors = 0
    for subject, level, text, remedy in api.doctor(out):
        typer.echo(f"{typer.style(f'{level:<8}', _COLOURS[level])} {subject:<10} {text}")
        if remedy:
            typer.echo(f"{'':<20}{remedy}")
        errors += level == "error"
    if errors:
        print(f"Mend {counted(errors, 'error')} before you launch here.")
        raise typer.Exit(1)
    print("hpcgnn will work on this machine.")
