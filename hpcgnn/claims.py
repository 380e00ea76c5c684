"""Which launch is working on what, without file locks and without comparing clocks.

A claim is a file that only one launch can create, and that names it. Each launch keeps counting
in a file of its own, and the others time with their own clocks how long that count stands still.
Claims only save work: two launches that do the same thing by mistake still store it once.
"""

import json
import os
import platform
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from hpcgnn.environment import seconds_to_expire

_BEATS_TO_EXPIRY = 12
_HEARTBEAT = ".launch"


class Claims:
    """One launch's claims in a store or a dataset cache, and what it has seen of the others'."""

    def __init__(self, root: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self.seconds_to_expire = seconds_to_expire()
        self.clock = clock
        self._folder, self._name = root / "claims", uuid.uuid4().hex
        self._held: set[str] = set()
        self._last_changes: dict[str, tuple[str | None, float]] = {}
        self._heart: threading.Thread | None = None
        self._is_closing = threading.Event()

    def holds(self, key: str) -> bool:
        return key in self._held

    def take(self, key: str) -> bool:
        """Claim `key`, unless a living launch has it. That may be this one."""
        if key in self._held:
            return False
        self._start()
        if self._create(key):
            return True
        if holder := self._read(key):
            self._last_changes.pop(key, None)
        if holder is not None and self._is_dead(holder, key):
            self._break(key, holder)
        return self._create(key)

    def release(self, key: str) -> None:
        if key in self._held:
            self._held.remove(key)
            if self._read(key) == self._name:  # or else this launch was taken for dead
                self._remove(key)

    def holder(self, key: str) -> str:
        """The launch that has the claim, in words."""
        return self._heartbeat_of(self._read(key) or "").get("launch", "another launch")

    def close(self) -> None:
        for key in list(self._held):
            self.release(key)
        self._is_closing.set()
        if self._heart:
            self._heart.join()
            self._remove(self._name + _HEARTBEAT)
            self._sweep()

    def _start(self) -> None:
        if self._heart is None:
            self._beat(0)
            self._heart = threading.Thread(target=self._keep_beating, daemon=True)
            self._heart.start()

    def _keep_beating(self) -> None:
        for number in count(1):
            if self._is_closing.wait(self.seconds_to_expire / _BEATS_TO_EXPIRY):
                return
            self._beat(number)

    def _beat(self, number: int) -> None:
        """In place, which works on a full disk, and which NFS shows to whoever opens it next."""
        path = self._folder / (self._name + _HEARTBEAT)
        heartbeat = {"beat": f"{number:012}"} | _this_launch()
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
                file.write(json.dumps(heartbeat))

    def _create(self, key: str) -> bool:
        try:
            with (self._folder / key).open("x") as file:
                file.write(self._name)
        except FileExistsError:
            return False
        except OSError:
            # The work goes ahead unclaimed. If its result cannot be written either, that says why.
            if self._read(key) == "":
                self._remove(key)
        self._held.add(key)
        return True

    def _is_dead(self, holder: str, key: str) -> bool:
        """A claim that names nobody is being written, or its launch died in the act."""
        heartbeat = self._heartbeat_of(holder)
        if _has_exited(heartbeat):
            return True
        beat, now = heartbeat.get("beat"), self.clock()
        last_beat, since = self._last_changes.setdefault(holder or key, (beat, now))
        if beat != last_beat:
            self._last_changes[holder or key] = (beat, since := now)
        return now - since > self.seconds_to_expire

    def _break(self, key: str, holder: str) -> None:
        """Under a claim of its own, or a slower launch would remove the claim that follows."""
        if self.take(right_to_break := f"{key}.{holder[:8]}-expired"):
            if self._read(key) == holder:
                self._remove(key)
            self._last_changes.pop(key, None)
            self.release(right_to_break)

    def _sweep(self) -> None:
        """Remove what dead launches have left, and what an interrupt made this one forget."""
        with suppress(OSError):
            holders = {path.name: self._read(path.name) for path in self._folder.iterdir()}
            launches = (n.removesuffix(_HEARTBEAT) for n in holders if n.endswith(_HEARTBEAT))
            dead = {launch for launch in launches if self._is_dead(launch, "")}
            for key, holder in holders.items():
                if holder and (holder == self._name or holder in dead):
                    self._break(key, holder)
            for launch in dead:
                self._remove(launch + _HEARTBEAT)

    def _heartbeat_of(self, launch: str) -> dict[str, Any]:
        with suppress(ValueError):
            return dict(json.loads(self._read(launch + _HEARTBEAT) or ""))
        return {}

    def _read(self, name: str) -> str | None:
        with suppress(OSError):
            return (self._folder / name).read_text(errors="replace")
        return None

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / name).unlink()


def _this_launch() -> dict[str, Any]:
    job, pid = os.environ.get("SLURM_JOB_ID"), os.getpid()
    return {
        "launch": f"{f'Slurm job {job}' if job else f'process {pid}'} on {platform.node()}",
        "job": job and f"{os.environ.get('SLURM_CLUSTER_NAME')} {job}",
        "restarts": os.environ.get("SLURM_RESTART_COUNT", "0"),
        "pid_space": _pid_space(),
        "pid": pid,
    }


def _has_exited(heartbeat: dict[str, Any]) -> bool:
    """That is known at once of a process on this machine, and of this job's earlier starts."""
    ours = _this_launch()
    is_this_job = ours["job"] and heartbeat.get("job") == ours["job"]
    if is_this_job and int(heartbeat["restarts"]) < int(ours["restarts"]):
        return True
    if not ours["pid_space"] or heartbeat.get("pid_space") != ours["pid_space"]:
        return False
    try:
        return psutil.Process(heartbeat["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _pid_space() -> str:
    """The same for two processes only if each can see the other under its own process id."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    return ""
