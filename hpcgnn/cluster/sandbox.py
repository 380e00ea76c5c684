"""The private folder and environment that Ray runs in, and removing both afterwards."""

import math
import os
import shutil
import site
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from hpcgnn.environment import seconds_to_start
from hpcgnn.errors import HpcgnnError
from hpcgnn.shortages import full_temp_folder

RAY_FOLDER = "ray"
"""Ray opens its own folder to every user, so that one lies inside the private one."""

# Each run sets torch's threads; no other library may bring a pool of its own.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}

# A socket's path has at most 107 bytes, of which Ray takes up to 68.
_LONGEST_TEMP_ROOT = 39
_PREFIX = "hpcgnn-"
_LOG_BYTES_KEPT = 20_000


def private_folder() -> Path:
    parent = tempfile.gettempdir()
    if len(os.fsencode(f"{parent}/{_PREFIX}12345678/{RAY_FOLDER}")) > _LONGEST_TEMP_ROOT:
        parent = "/tmp"
    if shortage := full_temp_folder(Path(parent)):
        raise HpcgnnError(shortage)
    return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))


def sealed_environment(folder: Path, token: str | None) -> dict[str, str]:
    """The environment in which Ray calls nobody and demands `token`.

    Without a token it is for joining the user's own cluster, with that cluster's credentials.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_", "TUNE_"))
        or (token is None and name.startswith(("RAY_AUTH_", "RAY_TLS_", "RAY_USE_TLS")))
    }
    if token is not None:
        token_file = folder / "token"
        token_file.touch(mode=0o600)
        token_file.write_text(token)
        # Without this file in its home, the head asks the cloud metadata services where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        environment |= {
            "HOME": str(folder),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(token_file),
        }
    if (gpus := environment.get("ROCR_VISIBLE_DEVICES")) is not None:
        # Slurm names AMD GPUs here alone. Ray insists on HIP's variable, which indexes this list.
        numbers = range(len(gpus.split(",")) if gpus else 0)
        environment.setdefault("HIP_VISIBLE_DEVICES", ",".join(map(str, numbers)))
    # Compiled kernels must outlive the private home, or each launch would compile them again.
    environment.setdefault("TRITON_HOME", str(Path.home()))
    return environment | {
        **ONE_THREAD,
        **_start_limits(),
        # The raylet often tries its object store too early, and would then wait a whole second.
        "RAY_raylet_client_connect_timeout_milliseconds": "50",
        "RAY_raylet_client_num_connect_attempts": "200",
        "RAY_preload_python_modules": "hpcgnn.collector",
        "TMPDIR": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": python_path(),
        # Under `uv run`, Ray would ship the current folder to workers and have uv start them.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        # Despite its name, this is what stops Ray from probing for a public address on Linux.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


def _start_limits() -> dict[str, str]:
    """Ray's own are a minute or less, which an installation on a busy network disk exceeds."""
    seconds = max(math.ceil(seconds_to_start()), 60)
    return {
        "RAY_gcs_server_port_wait_time_s": str(seconds),
        "RAY_agent_register_timeout_ms": str(seconds * 1000),
        "RAY_worker_register_timeout_seconds": str(seconds),
        "RAY_DASHBOARD_STARTUP_TIMEOUT_S": str(seconds),
    }


def python_path() -> str:
    """The PYTHONPATH with which another process imports what this one does."""
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)


def gather_logs(folder: Path) -> str:
    """The ends of the logs that can explain a failed start."""
    daemons = folder / RAY_FOLDER / "session_latest" / "logs"
    paths = [folder / "driver.log", *daemons.glob("gcs_server.*"), *daemons.glob("raylet.*")]
    texts = ((path, path.read_text(errors="replace")) for path in paths if path.exists())
    return "".join(
        f"== {path.name} ==\n{text[-_LOG_BYTES_KEPT:]}\n" for path, text in texts if text
    )


def tear_down(session: int | None, folders: Iterable[Path]) -> None:
    """End a session, which holds one Ray's processes and no others, and remove its folders.

    Ray has no state worth a gentle stop, and the store is safe at every instant.
    """
    while session and (members := _session_members(session)):
        for process in members:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    for folder in folders:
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
