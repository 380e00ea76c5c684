"""The edges that touch some nodes, found in one pass over a graph that may stay on disk."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import Graph
from hpcgnn.data.rows import offsets_of, release, row_blocks


def incident_edges(graph: Graph, is_chosen: np.ndarray, *, with_outgoing: bool) -> Graph:
    """All nodes, with only the edges into the chosen ones, or also those out of them."""
    adjacency, first_edge = graph.adjacency, 0
    arrays = {
        "sources": adjacency.indices,
        **{name: getattr(graph, name) for name in ("parallel_edges", "edge_weight", "edge_type")},
    }
    kept: dict[str, list[np.ndarray]] = {n: [] for n, array in arrays.items() if array is not None}
    lengths = np.empty(len(is_chosen), np.int64)
    for block in row_blocks(adjacency):
        offsets = adjacency.indptr[block.start : block.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        is_kept = is_chosen[block].repeat(np.diff(offsets))
        if with_outgoing:
            is_kept |= is_chosen[adjacency.indices[entries]]
        lengths[block] = np.diff(offsets_of(is_kept)[offsets - offsets[0]])
        # Weights and types have a place for each of an entry's parallel edges.
        parallel = 1 if graph.parallel_edges is None else graph.parallel_edges[entries]
        of_edges = is_kept.repeat(parallel)
        edges = slice(first_edge, first_edge := first_edge + len(of_edges))
        for name, parts in kept.items():
            run, mask = (edges, of_edges) if name.startswith("edge_") else (entries, is_kept)
            parts.append(arrays[name][run][mask])
            release(arrays[name])
    joined: dict[str, Any] = {name: np.concatenate(parts) for name, parts in kept.items()}
    sources = joined.pop("sources")
    pairs = (np.ones(len(sources), np.float32), sources, offsets_of(lengths))
    return replace(graph, adjacency=sp.csr_array(pairs, adjacency.shape), **joined)
