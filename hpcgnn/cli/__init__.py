"""The command line: parse, call, print. Heavy imports happen inside the commands."""

import atexit
import gc
import signal
import sys
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from hpcgnn import __version__
from hpcgnn.cli import data, doctor, predicting, results, training
from hpcgnn.errors import HpcgnnError
from hpcgnn.shortages import limits_behind
from hpcgnn.streams import outlive_readers


class _Commands(TyperGroup):
    """Typer's help shows `<bool>` beside a flag, as if it took a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        commands: list[Any] = [self]
        for command in commands:
            commands += getattr(command, "commands", {}).values()
            for parameter in command.get_params(ctx):
                if getattr(parameter, "is_flag", False):
                    parameter.metavar = ""
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
app.command()(training.launch)
app.command()(training.train)
app.command()(predicting.predict)
app.command()(predicting.export_model)
app.command()(predicting.apply)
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


def _skip_last_collections() -> None:
    """They would walk all of torch's objects. But Triton lists as leaks whatever they miss."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    import_module("hpcgnn.collector")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    outlive_readers()
    atexit.register(_skip_last_collections)
    try:
        app(prog_name="hpcgnn")
    except BaseException as error:  # a panic in polars is no Exception
        limits = limits_behind(error)
        if not (limits or isinstance(error, HpcgnnError | OSError | MemoryError)):
            raise
        cause = f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)
        sys.exit("\n".join([f"Error: {cause}", *(text for text in limits if text not in cause)]))


def _hang_up(*_: object) -> None:
    """The shell and the kernel each send this, and a second one would cut the saving short."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise KeyboardInterrupt
