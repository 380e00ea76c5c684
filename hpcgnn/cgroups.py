"""The limits that a container or a scheduler has set on this process's group or above it."""

from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_ROOT = Path("/sys/fs/cgroup")


def memory_limits() -> list[int]:
    """In bytes."""
    found = (*_read("", "memory.max"), *_read("memory", "memory.limit_in_bytes"))
    return [limit for (limit,) in found]


def core_limits() -> list[int]:
    found = (*_read("", "cpu.max"), *_read("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return [quota // period for quota, period in found]


def _read(controller: str, *names: str) -> Iterator[list[int]]:
    """These files' numbers in each group that has a limit. Version 2 names no controller."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                files = [_ROOT / controller / folder / name for name in names]
                if all(file.exists() for file in files):
                    words = [word for file in files for word in file.read_text().split()]
                    if all(word.isdecimal() for word in words):  # "max" and -1 mean no limit
                        yield [int(word) for word in words]
