"""The check of torch and of the fast path on a machine's GPUs, made before the machine trains."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from hpcgnn.cluster.events import Notice, OnEvent
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.sandbox import python_path
from hpcgnn.environment import seconds_to_start
from hpcgnn.errors import HpcgnnError

_REMEDIES = {
    "driver.*(too old|insufficient)|Error 80[34]": (
        "The driver is too old for this build of torch: CUDA 13 needs driver 580 or later. "
        "Update it, or install torch's CUDA 12 build"
    ),
    "no kernel image|invalid device function|ARCH_MISMATCH": (
        "This build of torch has no code for this GPU. For one older than the T4, install "
        "torch's CUDA 12 build"
    ),
    "busy or unavailable|out of memory": (
        "Another process holds the GPU. Wait for it, or name other GPUs in CUDA_VISIBLE_DEVICES"
    ),
    "": "Leave a faulty GPU out of CUDA_VISIBLE_DEVICES, or a faulty node out of the job",
}


@dataclass(frozen=True, kw_only=True)
class GpuReport:
    names: tuple[str, ...] = ()
    memory: int = 0
    """Bytes of the smallest GPU."""
    is_exclusive: bool = False
    """Whether a GPU is in exclusive-process mode, and so takes one process at a time."""
    fault: str | None = None
    """Why torch cannot use the GPUs at all."""
    fast_path_fault: str | None = None

    @property
    def remedy(self) -> str:
        found = next(text for cue, text in _REMEDIES.items() if re.search(cue, self.fault or ""))
        return f"{found}. To train on the CPU, set CUDA_VISIBLE_DEVICES to the empty string."


def check_gpus(count: int, *, fast_path: bool) -> GpuReport:
    """Try the first `count` GPUs in a process of its own, which a faulty kernel may take down."""
    found, ending = _probe(count, fast_path)
    if "names" not in found:
        return GpuReport(fault=found.get("fault", ending))
    return GpuReport(
        names=tuple(found["names"]),
        memory=found["memory"],
        is_exclusive=_is_exclusive(found["uuids"]),
        fast_path_fault=found.get("fast_path_fault", ending),
    )


def check_own_gpu(*, fast_path: bool) -> GpuReport:
    """For training in this process, which may do so many times. A GPU that works is tried once."""
    report = _check_first_gpu(fast_path)
    if report.fault:
        _check_first_gpu.cache_clear()
        torch = sys.modules.get("torch")
        if "busy or unavailable" in report.fault and torch and torch.cuda.is_initialized():
            cause = "it could not be checked, since this process has the GPU to itself"
            return GpuReport(is_exclusive=True, fast_path_fault=cause if fast_path else None)
    return report


@cache
def _check_first_gpu(fast_path: bool) -> GpuReport:
    return check_gpus(1, fast_path=fast_path)


def admit(
    reports: Mapping[Machine, GpuReport], on_event: OnEvent, *, fast_path: bool
) -> list[Machine]:
    """The machines with what was found. Each cause is told once, however many nodes share it."""
    refusals, warnings = defaultdict(list), defaultdict(list)
    for machine, report in sorted(reports.items(), key=lambda item: item[0].name):
        name = machine.name
        if report.fault:
            refusals[f"{report.fault}. {report.remedy}"].append(name)
        elif report.fast_path_fault:
            warnings[report.fast_path_fault.rstrip(".")].append(name)
    if refusals:
        lines = (f"torch cannot use the GPU on {', '.join(n)}: {c}" for c, n in refusals.items())
        raise HpcgnnError("\n".join(lines))
    for cause, names in warnings.items():
        where = ", ".join(names)
        text = f"Runs on {where} use plain torch operations. The fast path failed there: {cause}."
        on_event(Notice(text))
    return [
        replace(
            machine,
            gpu_memory=report.memory or machine.gpu_memory,
            has_exclusive_gpus=report.is_exclusive,
            has_fast_path=fast_path and not report.fast_path_fault,
        )
        for machine, report in reports.items()
    ]


def ask_nvidia_smi(*fields: str) -> list[list[str]]:
    """A row for each of the machine's NVIDIA GPUs, or none where the tool is absent or fails."""
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except OSError, subprocess.SubprocessError:
        return []
    rows = (line.split(", ") for line in answer.stdout.splitlines())
    return [row for row in rows if len(row) == len(fields)]


def _is_exclusive(uuids: list[str]) -> bool:
    modes = ask_nvidia_smi("uuid", "compute_mode")
    return any("Exclusive" in mode and uuid.removeprefix("GPU-") in uuids for uuid, mode in modes)


def _probe(count: int, fast_path: bool) -> tuple[dict[str, Any], str]:
    """What the probe reported, and how it ended, which explains whatever it did not report."""
    program = "from hpcgnn.cluster.gpu_probe import main; main()"
    command = [sys.executable, "-P", "-c", program, str(count), str(int(fast_path))]
    environment = os.environ | {"PYTHONPATH": python_path()}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, timeout=seconds_to_start()
        )
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        output, ending = (
            done.stdout,
            f"the check crashed ({last_line or f'code {done.returncode}'})",
        )
    except subprocess.TimeoutExpired as error:
        output, ending = error.stdout or b"", f"the check hung for {error.timeout:g} seconds"
    lines = (line for line in output.splitlines() if line.startswith(b'{"'))
    return {key: value for line in lines for key, value in json.loads(line).items()}, ending
