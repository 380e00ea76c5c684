"""CUDA graphs: the kernels of an epoch are captured once, and then replayed without Python."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

type Phase = Callable[[], object]


def capture(*phases: Phase) -> list[Phase]:
    """Record the phases without running them. They must be replayed in this order, in a cycle.

    They share their memory, so a phase can use what the one before it made. Call this under
    `on_capture_stream`, after the phases have run there once.
    """
    pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.current_stream()
    graphs = [torch.cuda.CUDAGraph() for _ in phases]
    gc.disable()  # freeing an earlier run's graph would void the capture
    try:
        for phase, graph in zip(phases, graphs, strict=True):
            with torch.cuda.graph(graph, pool=pool, stream=stream):
                phase()
    finally:
        gc.enable()
    return [graph.replay for graph in graphs]


@contextmanager
def on_capture_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be captured, and autograd remembers where each step ran."""
    if device.type != "cuda":
        yield
        return
    outer = torch.cuda.current_stream(device)
    stream = _stream(outer.device)
    stream.wait_stream(outer)
    with torch.cuda.stream(stream):
        yield
    outer.wait_stream(stream)


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One for all runs, since cuBLAS keeps a workspace for each stream that it has met."""
    return torch.cuda.Stream(device)
