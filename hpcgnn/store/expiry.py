"""Deleting what only a queued or running job needs, once no job has used it for months.

Slurm cannot say which jobs need a file, since a dataset cache serves many stores and clusters.
"""

import time
from contextlib import suppress
from pathlib import Path

from hpcgnn.store.layout import names_of

DAYS_KEPT = 90
"""Far longer than a job waits or runs between two starts, and than clocks differ."""


def renew(path: Path) -> None:
    """Setting a file's mode to what it is changes nothing but its `st_ctime`."""
    with suppress(OSError):
        path.chmod(path.stat().st_mode)


def expire(folder: Path) -> None:
    """A file that has another name too takes no room, and stays."""
    oldest = time.time() - DAYS_KEPT * 24 * 3600
    for name in names_of(folder):
        with suppress(OSError):
            status = (folder / name).stat()
            if status.st_nlink == 1 and status.st_ctime < oldest:
                (folder / name).unlink()
