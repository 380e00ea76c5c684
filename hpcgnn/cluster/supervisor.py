"""Running a driver with Ray in a child process, and leaving nothing behind.

Ray reads its network and security settings from the environment as it is imported, and keeps
them for the life of the process. A process of its own (`child.py`) gives it the right ones, and
keeps its output and signal handlers away from the caller.
"""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from hpcgnn.cluster.sandbox import gather_logs, private_folder, sealed_environment, tear_down
from hpcgnn.cluster.starts import Start, Waiting
from hpcgnn.environment import seconds_to_start
from hpcgnn.errors import HpcgnnError

STARTED, STOP, DONE = "started", "stop", "done"

# Slurm's warning comes 120 seconds before the limit, and a requeue must fit in after this.
_SECONDS_TO_STOP = 80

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
    """Run the driver and then remove `scratch`. One interrupt asks it to stop; a second ends it."""
    patience = seconds_to_start()
    ours, theirs = Pipe()
    folder = private_folder()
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
    folders, has_started = [folder, *scratch], False
    try:
        ours.send(ChildConfig(start, driver, str(Path.home()), verbose, folders))
        _relay(ours, on_message, until=STARTED, seconds=patience)
        has_started = True
        _relay(ours, on_message, until=DONE)
    except KeyboardInterrupt:
        if driver and has_started:
            with suppress(EOFError, OSError, KeyboardInterrupt):
                ours.send(STOP)
                _relay(ours, on_message, until=DONE, seconds=_SECONDS_TO_STOP)
        raise
    except (EOFError, ConnectionError, TimeoutError) as error:
        stalled = f"Ray did not start in {patience:g} seconds, waiting for {error}."
        cause = stalled if isinstance(error, TimeoutError) else "Ray stopped early."
        raise RayFailed(cause, gather_logs(folder)) from error
    finally:
        _insist(lambda: tear_down(child.pid, folders))
        child.wait()
        ours.close()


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
        if isinstance(message, HpcgnnError):
            raise message
        if isinstance(message, Waiting):
            awaited = message.what
        else:
            on_message(message)
    raise TimeoutError(awaited)
