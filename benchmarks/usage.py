"""What one `hpcgnn` command takes, in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gigabytes: float
    """Of its largest process. Linux starts that count at this process's own peak."""


def usage_of(
    *arguments: str | Path, env: dict[str, str] | None = None, folder: Path | None = None
) -> Usage:
    command, started = [sys.executable, "-m", "hpcgnn", *map(str, arguments)], time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | (env or {}), stdout=log, stderr=log
        ) as process,
    ):
        _, status, used = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(f"{command} failed: {log.read()}")
    seconds = time.perf_counter() - started
    return Usage(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)
