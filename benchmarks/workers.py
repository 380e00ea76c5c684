"""One run on one and on two one-thread workers, and the traffic of larger groups."""

import ctypes
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from benchmarks.cases import Case
from benchmarks.markdown import header, row
from benchmarks.ours import epoch_of, our_trainer
from benchmarks.timing import gigabytes, new_processes
from hpcgnn.kernels.process_group import ProcessGroup, joined
from hpcgnn.train.hardware import tuned_process

_CASE = Case("pubmed", "gcn", "class B")
_EPOCHS = 5
_M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class _MeteredGroup(ProcessGroup):
    traffic: dict[str, int] = field(default_factory=lambda: {"rows": 0, "sums": 0})

    def swap(self, sent: Tensor, to_each: list[int], of_each: list[int]) -> Callable[[], Tensor]:
        self.traffic["rows"] += sent.nbytes
        return super().swap(sent, to_each, of_each)

    def sum_(self, tensor: Tensor) -> Tensor:
        self.traffic["sums"] += tensor.nbytes * (self.size > 1)
        return super().sum_(tensor)


def divided() -> None:
    """Each figure is that of the worker for which it is largest."""
    sizes = ("MB of activations", "MB with reuse", "MB of rows sent", "MB summed")
    header("Workers", "ms", *sizes)
    for workers in (1, 2, 8):
        with (
            tempfile.TemporaryDirectory() as folder,
            new_processes(workers) as pool,
        ):
            rendezvous = Path(folder, "rendezvous")
            ranks = [pool.submit(_measure, rank, workers, rendezvous) for rank in range(workers)]
            milliseconds, *megabytes = map(
                max, zip(*(rank.result() for rank in ranks), strict=True)
            )
        has_cores = workers <= len(os.sched_getaffinity(0))
        row(str(workers), milliseconds if has_cores else "too few cores", *megabytes)


def _measure(rank: int, workers: int, rendezvous: Path) -> list[float]:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    from hpcgnn.data.partitioning import assign_owners  # the GPU suites do without METIS

    owners = assign_owners(_CASE.graph().adjacency, workers)
    group = _MeteredGroup(rank=rank, size=workers, owners=owners)
    with joined(group, rendezvous):
        with tuned_process(1):  # at its end it hands back what was freed, where epochs could hide
            trainer = our_trainer(_CASE.graph(), _CASE.model, _CASE.settings(), group)
        # An epoch's tensors at their peak, gradients included: each large one is mapped on its own.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 17)
        Path("/proc/self/clear_refs").write_text("5")
        set_up, seconds = gigabytes("VmRSS"), []
        for _ in range(2):
            epoch_of(trainer)
        peaks = [gigabytes("VmHWM")]
        with tuned_process(1):
            for _ in range(_EPOCHS):
                group.traffic.update(rows=0, sums=0)
                started = time.perf_counter()
                epoch_of(trainer)
                seconds.append(time.perf_counter() - started)
    added = ((peak - set_up) * 1e3 for peak in (*peaks, gigabytes("VmHWM")))
    return [min(seconds[1:]) * 1e3, *added, *(count / 1e6 for count in group.traffic.values())]
