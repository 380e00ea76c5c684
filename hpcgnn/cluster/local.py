"""A private Ray on this machine, for the length of one job.

Ray reads its network and security settings from the environment as it is imported, and keeps
them for the life of the process. So the job runs in a process of its own (`head.py`), which also
keeps Ray's output and signal handlers away from the caller.
"""

import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from hpcgnn.cluster.machine import Machine
from hpcgnn.errors import HpcgnnError

Send = Callable[[Any], None]

# A socket's path has at most 107 bytes, of which Ray takes up to 68.
_LONGEST_TEMP_ROOT = 39
_PREFIX = "hpcgnn-"
_LOG_LINES_SHOWN = 15

RAY_FOLDER = "ray"
"""Ray opens its own folder to every user, so that one lies inside the private one."""


class Order(NamedTuple):
    """What the head process is to do."""

    job: Callable[[Send], None]
    machine: Machine
    home: str
    verbose: bool


def run_on_local_ray(
    job: Callable[[Send], None], machine: Machine, on_message: Send, *, verbose: bool = False
) -> None:
    """Call `job(send)` as the driver of a new Ray; what it sends arrives at `on_message`."""
    ours, theirs = Pipe()
    folder = _private_folder()
    log = folder / "driver.log"
    with log.open("wb") as log_file, theirs:
        head = subprocess.Popen(
            [sys.executable, "-P", "-m", "hpcgnn.cluster.head", str(theirs.fileno())],
            env=sealed_environment(folder),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__ if verbose else log_file,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    try:
        ours.send(Order(job, machine, str(Path.home()), verbose))
        while (message := ours.recv()) is not None:
            if isinstance(message, HpcgnnError):
                raise message
            on_message(message)
    except (EOFError, ConnectionError) as error:
        last_words = log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
        headline = "Ray's driver stopped early. Finished runs are kept: launch again to go on."
        raise HpcgnnError("\n".join([headline, *last_words])) from error
    finally:
        tear_down(head.pid, folder)
        head.wait()
        ours.close()


def sealed_environment(folder: Path) -> dict[str, str]:
    """The environment in which Ray stays on loopback, demands a token and calls nobody."""
    token = folder / "token"
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))
    # Without this file in its home, the head asks the cloud metadata services where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "TUNE_"))}
    return inherited | {
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(token),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        # Despite its name, this is what stops Ray from probing for a public address on Linux.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Each run sets torch's threads; no other library may bring a pool of its own.
        "OPENBLAS_NUM_THREADS": "1",
        "POLARS_MAX_THREADS": "1",
    }


def tear_down(session: int, folder: Path) -> None:
    """End the head's session, which holds this Ray's processes and no others, and its folder.

    Ray has no state worth a gentle stop, and the store is safe at every instant.
    """
    while members := _session_members(session):
        for process in members:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


def _session_members(session: int) -> list[psutil.Process]:
    members = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getsid(pid) == session:
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
    return members


def _private_folder() -> Path:
    parent = tempfile.gettempdir()
    if len(os.fsencode(f"{parent}/{_PREFIX}12345678/{RAY_FOLDER}")) > _LONGEST_TEMP_ROOT:
        parent = "/tmp"
    return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
