"""Naming the limit of the machine behind a failure whose own message does not."""

import os
import re
import resource
import shutil
from pathlib import Path

import psutil

_LEAST_TEMP_BYTES = 5_000_000
# Roughly what Ray's daemons, and the worker on each core, add.
_THREADS_OF_RAY, _THREADS_A_CORE = 300, 50

_SYMPTOM = re.compile(
    "failed to map segment|cannot allocate|bad_alloc|MemoryError|can't start new thread"
    "|temporarily unavailable|could not spawn thread",
    re.IGNORECASE,
)


def full_temp_folder(folder: Path) -> str | None:
    if (free := shutil.disk_usage(folder).free) >= _LEAST_TEMP_BYTES:
        return None
    return f"The temp folder {folder} has {free / 1e6:.1f} MB free. Set TMPDIR to one with room."


def tight_limits() -> list[str]:
    """The ulimits that may keep a launch from starting, each with its remedy."""
    limits = []
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(
            f"`ulimit -v` is {address_space >> 10}, and Ray and torch reserve far more addresses "
            "than they use memory. Raise it, or submit a job with --slurm."
        )
    threads, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    if threads != resource.RLIM_INFINITY and threads < _threads_needed():
        limits.append(
            f"`ulimit -u` is {threads}, which counts every thread of yours on this machine, and "
            "Ray starts hundreds. Raise it, or submit a job with --slurm."
        )
    return limits


def limits_behind(error: BaseException) -> list[str]:
    return tight_limits() if _SYMPTOM.search(f"{type(error).__name__} {error}") else []


def _threads_needed() -> int:
    processes = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
    own = (p["num_threads"] or 0 for p in processes if p["uids"] and p["uids"].real == os.getuid())
    return sum(own) + _THREADS_OF_RAY + _THREADS_A_CORE * (os.process_cpu_count() or 1)
