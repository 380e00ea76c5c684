"""GPU epochs beside stock and best PyG, with each part of the fast path on and off.

torch.compile takes most of the time, so several processes prepare their cases at once. They are
then timed in turn, while the others wait.
"""

import gc
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import batched
from statistics import geometric_mean

import torch

from benchmarks.cases import FIRST_PAPER, Case
from benchmarks.markdown import header, row
from benchmarks.ours import our_trainer
from benchmarks.stock import StockTrainer
from benchmarks.timing import in_new_process, new_processes
from benchmarks.tuned import TunedTrainer, variants
from hpcgnn.data.graph import Graph
from hpcgnn.data.info import Dataset
from hpcgnn.kernels.fast_path import PLAIN, FastPath, forcing
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import ENCODERS, paper_settings
from hpcgnn.train.faults import is_out_of_memory
from hpcgnn.train.hardware import default_device
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings

type Run = Callable[[int], None]

_OURS = {
    "Plain torch": PLAIN,
    "No replay": FastPath(replay=False),
    "No padding": FastPath(padding=False),
    "Ours": FastPath(),
}
_BYTES_A_PROCESS = 5.5e9
_SECONDS_A_REPEAT = 0.05

_prepared: dict[str, Run] = {}


def compare(cases: Sequence[Case]) -> None:
    """Milliseconds an epoch. Fails if a run needs more memory than its estimate."""
    memory = in_new_process(_gpu_memory)
    count = max(1, min(len(os.sched_getaffinity(0)), int(memory / _BYTES_A_PROCESS), len(cases)))
    header(
        "Graph", "Model", "Stock", "Best", *_OURS, "× stock", "× best", "% of estimate", labels=2
    )
    ratios, fullest = [], 0.0
    with ExitStack() as stack:
        pools = [stack.enter_context(new_processes(1)) for _ in range(count)]
        for batch in batched((case.without_downloads() for case in cases), count):
            work = list(zip(pools, batch, strict=False))
            for preparing in [pool.submit(_prepare, case) for pool, case in work]:
                preparing.result()
            for pool, case in work:
                times, share = pool.submit(_measure, case).result()
                speedups = [times[side] / times["Ours"] for side in ("Stock", "Best")]
                cells = (f"{times[side]:.2f}" for side in ("Stock", "Best", *_OURS))
                row(case.graph_name, case.model_name, *cells, *speedups, f"{share:.0%}")
                ratios += [speedups] if case.shape == "class C" else []
                fullest = max(fullest, share)
    for name, summary in (("Geometric mean", geometric_mean), ("Worst", min)) if ratios else ():
        row(name, "class C", *[""] * 6, *map(summary, zip(*ratios, strict=True)), "")
    if fullest > 1:
        raise SystemExit(f"A run took {fullest:.0%} of its memory estimate.")


def first_paper() -> None:
    """Its 42 runs of 2,000 epochs, one after another, from the graph in memory to the scores."""
    header("Graph", *(f"{model}, s" for model in ENCODERS))
    total = 0.0
    for name in FIRST_PAPER:
        case = Case(name, "").without_downloads()
        graph, seconds = case.graph(), []
        for model in ENCODERS:
            started = time.perf_counter()
            fit(graph, model, Settings(**paper_settings(model, name)))
            seconds.append(time.perf_counter() - started)
        row(case.graph_name, *seconds)
        total += sum(seconds)
    print(f"\nAll of them take {total / 60:.1f} minutes.")


def _gpu_memory() -> int:
    return torch.cuda.get_device_properties(0).total_memory


def _prepare(case: Case) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch.set_num_threads(1)
    torch.compiler.reset()
    graph, device = case.graph(), default_device()
    for side, parts in _OURS.items():
        with forcing(parts):
            trainer = our_trainer(graph, case.model, case.settings(), ProcessGroup(device))
            trainer.run(2)
        _prepared[side] = forcing(parts)(trainer.run)
    for variant in variants(case.model):
        tuned = TunedTrainer(graph, case.model, case.settings(), 0, device, variant)
        tuned.capture()
        _prepared[variant] = tuned.run
    torch.cuda.empty_cache()


def _measure(case: Case) -> tuple[dict[str, float], float]:
    times = {side: _milliseconds(_prepared.pop(side)) for side in list(_prepared)}
    times["Best"] = min(times[variant] for variant in variants(case.model))
    graph = case.graph()
    share = _share_of_estimate(case, graph)
    stock = StockTrainer(graph, case.model, case.settings(), 0, default_device())
    try:
        times["Stock"] = _milliseconds(stock.run)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        times["Stock"] = torch.nan
    del stock
    torch.cuda.empty_cache()
    return times, share


def _share_of_estimate(case: Case, graph: Graph) -> float:
    """The peak of a whole run's tensors, over their estimate."""
    settings = case.settings(epochs=4)
    fit(graph, case.model, settings)  # cuBLAS's workspaces stay, and count as the process's own
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.memory_allocated()
    fit(graph, case.model, settings)
    dataset = Dataset(name=case.dataset, origin="generated", fingerprint="", size=graph.size)
    allowed = estimate(RunSpec(dataset=dataset, model=case.model, seed=0, settings=settings)).memory
    return (torch.cuda.max_memory_allocated() - idle) / allowed


def _milliseconds(run: Run) -> float:
    """The fastest of three repeats. Each ends by reading its scores, so the GPU is idle then."""

    def seconds(epochs: int) -> float:
        started = time.perf_counter()
        run(epochs)
        return (time.perf_counter() - started) / epochs

    run(2)
    epochs = max(2, int(_SECONDS_A_REPEAT / seconds(2)))
    return min(seconds(epochs) for _ in range(3)) * 1e3
