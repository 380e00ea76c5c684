"""The memory of a whole run on each of several workers, from loading the graph to the scores."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.markdown import header, row
from benchmarks.timing import gigabytes, in_new_process, new_processes
from hpcgnn.data.cache import DataCache
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.kernels.process_group import ProcessGroup, joined
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.spec import RunSpec
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings

SAGE = {"hidden": (256, 256, 256), "head": "none"}


def shares() -> None:
    """Two epochs of `sage`. Each figure is that of the worker for which it is largest."""
    header("Graph", "Workers", "MB over idle", "% of one", "1/N + 15%", "MB to partition", labels=2)
    for name in (_local(245_000, 50), "amazon-computers"):
        data = DataCache.default()
        data.fetch(data.find(name))
        alone = peak_of_each(name, "sage", SAGE, 1)
        row(name.partition(":")[0], "1", alone, 100.0, "", "")
        for workers in (2, 4, 8):
            to_partition = in_new_process(_partition, name, workers)
            peak = peak_of_each(name, "sage", SAGE, workers)
            row("", str(workers), peak, 100 * peak / alone, 100 / workers + 15, to_partition)


def sizing() -> None:
    """Bytes a node and an edge in blocks, from three graphs that differ in one or the other."""
    header("Bytes a node", "Bytes an edge", "MB besides", "Estimate / peak", labels=0)
    data = DataCache.default()
    shapes = ((245_000, 50), (245_000, 10), (490_000, 10))
    datasets = [data.find(_local(nodes, degree)) for nodes, degree in shapes]
    sizes = [[dataset.size.nodes, dataset.size.edges, 1e6] for dataset in datasets]
    costs = [estimate(RunSpec.of(dataset, "sage", 0, SAGE)) for dataset in datasets]
    peaks = [1e6 * peak_of_each(d.name, "sage", SAGE, 1, in_blocks=True) for d in datasets]
    ratios = np.divide([cost.memory_of_each(1, in_blocks=True) for cost in costs], peaks)
    row(*np.linalg.solve(sizes, peaks).tolist(), f"{ratios.min():.1f} to {ratios.max():.1f}")


def _local(nodes: int, degree: int) -> str:
    return f"generated:nodes={nodes}:degree={degree}:features=100:density=1:classes=47:reach=0.01"


def peak_of_each(
    name: str, model: str, changes: dict[str, Any], workers: int, in_blocks: bool = False
) -> float:
    """Megabytes of resident memory beyond the idle process, mapped files included."""
    with tempfile.TemporaryDirectory() as folder, new_processes(workers) as pool:
        common = (workers, Path(folder), name, model, changes, in_blocks)
        ranks = [pool.submit(_train, rank, *common) for rank in range(workers)]
        return max(rank.result() for rank in ranks)


def _partition(name: str, workers: int) -> float:
    from hpcgnn.data.partitioning import assign_owners

    data, idle = DataCache.default(), _start_measuring()
    assign_owners(data.map(data.find(name)).adjacency, workers)
    peak = 1e3 * (gigabytes("VmHWM") - idle)
    data.owners(data.find(name), workers)
    return peak


def _train(
    rank: int,
    workers: int,
    rendezvous: Path,
    name: str,
    model: str,
    changes: dict[str, Any],
    in_blocks: bool,
) -> float:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    data, settings = DataCache.default(), Settings(**changes, epochs=2, threads=1)
    dataset = data.find(name)
    with joined(ProcessGroup(rank=rank, size=workers), rendezvous):
        # An idle worker has the libraries' code in memory, which only a first run brings there.
        fit(generate(Recipe(nodes=100, density=1)), model, settings, group=ProcessGroup())
        idle = _start_measuring()
        owners = data.owners(dataset, workers) if workers > 1 else None
        graph = data.map(dataset) if workers > 1 else data.load(dataset)
        group = ProcessGroup(rank=rank, size=workers, owners=owners, in_blocks=in_blocks)
        fit(graph, model, settings, group=group)
    return 1e3 * (gigabytes("VmHWM") - idle)


def _start_measuring() -> float:
    Path("/proc/self/clear_refs").write_text("5")
    return gigabytes("VmRSS")
