"""The command line: parse, call, print. Heavy imports happen inside the commands."""

import signal
import sys

import typer

from hpcgnn import __version__
from hpcgnn.cli import data, doctor, predicting, results, training
from hpcgnn.errors import HpcgnnError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(training.launch)
app.command()(training.train)
app.command()(predicting.predict)
app.command()(results.status)
app.command()(results.report)
app.command()(results.export_studies)
app.command()(doctor.doctor)
app.add_typer(data.app, name="data")


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """A fast batch runner for node-classification studies."""
    if version:
        print(__version__)
        raise typer.Exit


@app.command(hidden=True)
def node() -> None:
    """Be one node of a Slurm job. The batch script runs this."""
    from hpcgnn.cluster.allocation import serve_as_node

    serve_as_node()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="hpcgnn")
    except (HpcgnnError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(f"Error: out of memory. {error}")
