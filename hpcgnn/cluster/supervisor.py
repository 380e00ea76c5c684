"""Running a driver with Ray in a child process, and leaving nothing behind.

Ray reads its network and security settings from the environment as it is imported, and keeps
them for the life of the process. A process of its own (`child.py`) gives it the right ones, and
keeps its output and signal handlers away from the caller.
"""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from hpcgnn.cluster.sandbox import gather_logs, private_folder, sealed_environment, tear_down
from hpcgnn.cluster.starts import Start, Waiting
from hpcgnn.environment import seconds_to_start
from hpcgnn.errors import CannotWrite, HpcgnnError
from hpcgnn.shortages import full_temp_folder, tight_limits

STARTED, STOP, DONE = "started", "stop", "done"

# Slurm's warning comes 120 seconds before the limit, and a requeue must fit in after this.
_SECONDS_TO_STOP = 80
_AGENTS_WERE_LATE = "Timed out waiting for file"

Send = Callable[[Any], None]
Driver = Callable[[Send, threading.Event], None]
"""Takes a way to send messages to the caller, and an event that asks it to stop."""


class ChildConfig(NamedTuple):
    """What the child is to do. Without a driver, it stays for as long as its node lives."""

    start: Start
    driver: Driver | None
    home: str
    verbose: bool
    folders: list[Path]


class Crashed(Exception):
    """The child's last word: an error that is not the user's to mend."""


class _SlowAgents(Exception):
    """Ray gives its agents 15 seconds, which no setting raises. A new try finds files cached."""


class RayFailed(HpcgnnError):
    def __init__(self, cause: str, log: str) -> None:
        super().__init__(cause)
        self.log = log


def run_with_ray(
    start: Start,
    driver: Driver | None,
    on_message: Send,
    *,
    verbose: bool = False,
    scratch: Sequence[Path] = (),
) -> None:
    """Run the driver and then remove `scratch`.

    An interrupt, or a `CannotWrite` from `on_message`, asks it to stop. A second one ends it.
    """
    deadline = time.monotonic() + seconds_to_start()
    while True:
        try:
            return _run(start, driver, on_message, verbose, scratch, deadline)
        except _SlowAgents:
            continue


def _run(
    start: Start,
    driver: Driver | None,
    on_message: Send,
    verbose: bool,
    scratch: Sequence[Path],
    deadline: float,
) -> None:
    has_started = False
    with _child(start, verbose, scratch) as (child, ours, folder):
        try:
            ours.send(ChildConfig(start, driver, str(Path.home()), verbose, [folder, *scratch]))
            _relay(ours, on_message, until=STARTED, seconds=deadline - time.monotonic())
            has_started = True
            _relay(ours, on_message, until=DONE)
        except KeyboardInterrupt, CannotWrite:
            if driver and has_started:
                with suppress(EOFError, OSError, KeyboardInterrupt, Crashed):
                    ours.send(STOP)
                    _relay(ours, on_message, until=DONE, seconds=_SECONDS_TO_STOP)
            raise
        except TimeoutError as error:
            stalled = (
                f"Ray did not start in {seconds_to_start():g} seconds, waiting for {error}. "
                "HPCGNN_START_SECONDS allows more."
            )
            raise _failure(stalled, folder) from error
        except (EOFError, ConnectionError, Crashed) as error:
            cause = error if isinstance(error, Crashed) else _ending(child)
            failure = _failure(f"Ray stopped early: {str(cause).rstrip('.')}.", folder)
            if not has_started and _AGENTS_WERE_LATE in failure.log and not _shortages(folder):
                raise _SlowAgents from error
            raise failure from error


@contextmanager
def _child(
    start: Start, verbose: bool, scratch: Sequence[Path]
) -> Iterator[tuple[subprocess.Popen[bytes], Connection, Path]]:
    ours, theirs = Pipe()
    folder, child = private_folder(), None
    try:
        try:
            with (folder / "driver.log").open("wb") as log, theirs:
                child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "hpcgnn.cluster.child", str(theirs.fileno())],
                    env=sealed_environment(folder, start.token),
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=sys.__stderr__ if verbose else log,
                    stderr=subprocess.STDOUT,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
        except OSError as error:
            raise _failure(f"Ray's process could not be started: {error}.", folder) from error
        yield child, ours, folder
    finally:
        _insist(lambda: tear_down(child.pid if child else None, [folder, *scratch]))
        if child:
            child.wait()
        ours.close()


def _ending(child: subprocess.Popen[bytes]) -> str:
    try:
        code = child.wait(timeout=2)
    except subprocess.TimeoutExpired:
        return "its process no longer answers"
    if code < 0:
        return f"its process ended by a signal ({signal.strsignal(-code)})"
    return f"its process ended with code {code}"


def _failure(what: str, folder: Path) -> RayFailed:
    return RayFailed(" ".join([what, *_shortages(folder)]), gather_logs(folder))


def _shortages(folder: Path) -> list[str]:
    return [text for text in (full_temp_folder(folder.parent), *tight_limits()) if text]


def _insist(clean_up: Callable[[], None]) -> None:
    """Slurm and the batch script may each send a signal, and one must not cut this short."""
    while True:
        with suppress(KeyboardInterrupt):
            return clean_up()


def _relay(child: Connection, on_message: Send, *, until: str, seconds: float = 1e9) -> None:
    deadline, awaited = time.monotonic() + seconds, "its processes"
    while (left := deadline - time.monotonic()) > 0:
        if not child.poll(min(left, 60)):
            continue
        message = child.recv()
        if message == until:
            return
        if isinstance(message, HpcgnnError | Crashed):
            raise message
        if isinstance(message, Waiting):
            awaited = message.what
        else:
            on_message(message)
    raise TimeoutError(awaited)
