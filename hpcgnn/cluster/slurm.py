"""Submitting the batch script from a login node, and asking what became of the job."""

import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from hpcgnn.cluster.machine import DEVICE_VARIABLES, RUNS_A_GPU, Machine
from hpcgnn.environment import stated_gpu_memory
from hpcgnn.errors import HpcgnnError

_SECONDS_TO_ANSWER = 10
_PLENTY_OF_CORES = 1024
_ABOUT_TASKS = re.compile(r"-n|--ntasks")
_ABOUT_CPUS = re.compile(r"-c|--cpus-per|--mincpus|--exclusive$")


class JobRefused(HpcgnnError):
    pass


class Submitted(NamedTuple):
    job_id: str
    cluster: str | None
    """Named only if the job went to another one, with `-M`."""


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """What to ask Slurm for. Whatever is left out is the cluster's default."""

    nodes: int | None = None
    gpus: int | None = None
    """For each node, as are `cpus` and `memory`."""
    cpus: int | None = None
    memory: str | None = None
    time: str | None = None
    partition: str | None = None
    account: str | None = None
    extra: Sequence[str] = ()
    """Further options of sbatch. They come last, so they win."""

    @property
    def names_cpus(self) -> bool:
        return self.cpus is not None or self._has(_ABOUT_CPUS) or self._has(_ABOUT_TASKS)

    @property
    def cpus_for_gpus(self) -> int | None:
        """Each run on a GPU needs a core too, and Slurm's default is often one for the node."""
        return self.gpus * RUNS_A_GPU if self.gpus and not self.names_cpus else None

    def machines(self) -> list[Machine] | None:
        """At most what the job will get, or None where further options could change that."""
        if self.extra:
            return None
        size = Machine(
            cpus=self.cpus or _PLENTY_OF_CORES,
            memory=2**62,
            gpus=self.gpus or 0,
            gpu_memory=stated_gpu_memory() if self.gpus else 0,
        )
        return [replace(size, name=str(node)) for node in range(self.nodes or 1)]

    def options(self) -> list[str]:
        values = {
            "ntasks-per-node": None if self._has(_ABOUT_TASKS) else 1,
            "nodes": self.nodes,
            "gres": f"gpu:{self.gpus}" if self.gpus else None,
            "cpus-per-task": self.cpus or self.cpus_for_gpus,
            "mem": self.memory,
            "time": self.time,
            "partition": self.partition,
            "account": self.account,
        }
        chosen = (f"--{name}={value}" for name, value in values.items() if value is not None)
        return [*chosen, *self.extra]

    def _has(self, option: re.Pattern[str]) -> bool:
        return any(map(option.match, self.extra))


def log_path(logs: Path, job_id: str) -> Path:
    return logs / f"slurm-{job_id}.log"


def sbatch_command(allocation: Allocation, launch_options: Sequence[str], logs: Path) -> list[str]:
    """Arguments for no shell, so users' text needs no quoting. Only sbatch's `%` is special."""
    output = log_path(Path(str(logs).replace("%", "%%")), "%j")
    script = files("hpcgnn.slurm") / "ray_cluster.sh"
    fixed = ["--parsable", "--export=ALL", f"--output={output}"]
    return ["sbatch", *fixed, *allocation.options(), str(script), *launch_options]


def submit(command: Sequence[str]) -> Submitted:
    """The job runs the hpcgnn that submits it, unless HPCGNN names one."""
    if not shutil.which("sbatch"):
        raise HpcgnnError("There is no sbatch here. Run this on a login node, or drop --slurm.")
    program = shutil.which("hpcgnn", path=sysconfig.get_path("scripts")) or "hpcgnn"
    environment = {"HPCGNN": program} | dict(os.environ)
    if "SLURM_JOB_ID" in environment:
        # These are about the job that this runs in, and Slurm would not replace them all.
        stale = {*DEVICE_VARIABLES, "SLURM_HINT", "SLURM_RESTART_COUNT"}
        environment = {name: value for name, value in environment.items() if name not in stale}
    answer = subprocess.run(command, env=environment, capture_output=True, text=True)
    job_id, _, cluster = answer.stdout.strip().rpartition("\n")[2].partition(";")
    if answer.returncode or not job_id.isdecimal():
        raise JobRefused(f"sbatch made no job. {answer.stderr.strip()}")
    return Submitted(job_id, cluster or None)


def queue_state(job_id: str, cluster: str | None) -> str | None:
    """Slurm's word on the job, or None if it has forgotten it or cannot be asked."""
    command = ["squeue", "--noheader", "--states=all", "--format=%A %T (%r)", f"--jobs={job_id}"]
    # This option needs the accounting database, which a lone cluster may lack.
    if cluster and cluster != (configuration() or {}).get("ClusterName"):
        command.append(f"--clusters={cluster}")
    states = dict(line.partition(" ")[::2] for line in _ask(command).splitlines())
    return states.get(job_id, "").removesuffix(" (None)") or None


def configuration() -> dict[str, str] | None:
    """The controller's settings, or None if it cannot be asked."""
    lines = (line.partition("=") for line in _ask(["scontrol", "show", "config"]).splitlines())
    return {key.strip(): value.strip() for key, equals, value in lines if equals} or None


def _ask(command: list[str]) -> str:
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS_TO_ANSWER)
    except OSError, subprocess.TimeoutExpired:
        return ""
    return answer.stdout.strip()
