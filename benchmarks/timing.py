"""Timing epochs, each side in a process of its own."""

import os
import re
import resource
import signal
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.cases import Case
from benchmarks.ours import our_trainer
from benchmarks.stock import StockTrainer
from benchmarks.tuned import TunedTrainer
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.train.faults import is_out_of_memory
from hpcgnn.train.hardware import default_device, tuned_process

_SECONDS_A_CASE, _LONG_EPOCH = 1.5, 5.0

# A process cannot use CUDA if it was forked from one that has so much as looked for a GPU.
PROCESSES: Any = get_context("spawn" if torch.cuda.is_available() else "forkserver")
PROCESSES.set_forkserver_preload([__name__, "torch._inductor.compile_fx"])


class Timing(NamedTuple):
    milliseconds: float
    peak_gigabytes: float
    """Of the process, or of its tensors on a GPU."""
    idle_gigabytes: float


def fastest_epoch(epoch: Callable[[], Any], fewest: int = 1) -> float:
    """Milliseconds, after a warm-up. An epoch ends by reading its scores, so a GPU is idle then."""
    epoch()
    seconds: list[float] = []
    while len(seconds) < fewest or sum(seconds) < (
        _SECONDS_A_CASE if len(seconds) > 1 else _LONG_EPOCH
    ):
        started = time.perf_counter()
        epoch()
        seconds.append(time.perf_counter() - started)
    return min(seconds) * 1e3


def time_side(
    case: Case, side: str, precision: str, threads: int, fewest: int = 1
) -> Timing | None:
    """`side` is `ours`, `stock` or a variant of tuned PyG. None means that memory ran out."""
    try:
        return in_new_process(_time_side, case, side, precision, threads, fewest)
    except BrokenProcessPool:  # the kernel's out-of-memory killer
        return None


def in_new_process[Answer](function: Callable[..., Answer], *arguments: Any) -> Answer:
    """Nothing inherits another's allocator state or peak memory."""
    with new_processes(1) as pool:
        return pool.submit(function, *arguments).result()


def new_processes(count: int) -> ProcessPoolExecutor:
    """Ctrl-C ends them outright, since the compiler can swallow a KeyboardInterrupt."""
    return ProcessPoolExecutor(count, PROCESSES, signal.signal, (signal.SIGINT, signal.SIG_DFL))


def gigabytes(field: str, table: str = "self/status") -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc", table).read_text())
    assert found
    return int(found[1]) * 1024 / 1e9


def _time_side(case: Case, side: str, precision: str, threads: int, fewest: int) -> Timing | None:
    device, settings = default_device(), case.settings(precision=precision, threads=threads)
    if device.type == "cpu":
        resource.setrlimit(
            resource.RLIMIT_DATA, (int(gigabytes("MemAvailable", "meminfo") * 0.95e9),) * 2
        )
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch.set_num_threads(threads)
    idle, problem = gigabytes("VmRSS"), (case.graph(), case.model, settings, 0)
    try:
        # An expert tunes the allocator too.
        with nullcontext() if side == "stock" else tuned_process(threads):
            if side == "ours":
                epoch = partial(our_trainer(*problem[:3], ProcessGroup(device)).run, 1)
            elif side == "stock":
                epoch = StockTrainer(*problem, device).epoch
            else:
                epoch = TunedTrainer(*problem, device, side).epoch
            milliseconds = fastest_epoch(epoch, fewest)
    except Exception as error:
        if is_out_of_memory(error):
            return None
        raise
    if device.type == "cuda":
        return Timing(milliseconds, torch.cuda.max_memory_allocated() / 1e9, 0)
    return Timing(milliseconds, gigabytes("VmHWM"), idle)
