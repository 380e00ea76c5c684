"""A graph's edges as PyG's modules take them, and a tiny graph to try those modules on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpcgnn.data.edges import merge_edges
from hpcgnn.data.graph import Graph
from hpcgnn.data.info import GraphSize
from hpcgnn.nn.relations import Relations

_RING = 30


def attribute_count(graph: Graph) -> int:
    """The columns of `edge_attr` that hold something: the weight, and one for each type."""
    return (graph.edge_weight is not None) + len(graph.edge_type_names)


def _weights(graph: Graph, edges: int) -> Tensor:
    return torch.ones(edges) if graph.edge_weight is None else torch.tensor(graph.edge_weight)


def _types(graph: Graph, edges: int) -> Tensor:
    return torch.tensor(np.zeros(edges) if graph.edge_type is None else graph.edge_type).long()


def _attributes(graph: Graph, edges: int) -> Tensor:
    if not graph.edge_type_names:
        return _weights(graph, edges)[:, None]
    types = torch.eye(len(graph.edge_type_names))[_types(graph, edges)]
    if graph.edge_weight is None:
        return types
    return torch.cat([_weights(graph, edges)[:, None], types], dim=1)


EDGE_VALUES = {"edge_weight": _weights, "edge_type": _types, "edge_attr": _attributes}
"""Edges without a weight have weight 1, and edges without a type have type 0."""

GRAPH_ARGUMENTS: dict[str, Callable[[Graph], Any]] = {
    "num_relations": lambda graph: max(len(graph.edge_type_names), 1),
    "edge_dim": lambda graph: max(attribute_count(graph), 1),
    "num_nodes": lambda graph: len(graph.labels),
    "deg": lambda graph: torch.tensor(np.bincount(np.diff(graph.adjacency.indptr))),
}
"""What PyG's constructors ask of the graph. `deg` counts the nodes of each in-degree."""


def edge_tensors(graph: Graph, names: tuple[str, ...]) -> dict[str, Tensor]:
    edge_index = torch.from_numpy(graph.edge_index)
    wanted = EDGE_VALUES.keys() & names
    values = {name: EDGE_VALUES[name](graph, edge_index.shape[1]) for name in wanted}
    return {"edge_index": edge_index, **values}


def as_plug_ins_see(graph: Graph, relations: Relations) -> Graph:
    """Where edges are followed both ways, the reverse of each type is a type of its own."""
    graph = relations.aligned(graph)
    if not relations.reverses:
        return graph
    edge_index, weights, names = graph.edge_index, graph.edge_weight, graph.edge_type_names or ("",)
    types = _types(graph, edge_index.shape[1]).numpy()
    edges = merge_edges(
        np.hstack([edge_index, edge_index[::-1]]),
        len(graph.labels),
        directed=True,
        weights=None if weights is None else np.tile(weights, 2),
        types=np.concatenate([types, types + len(names)]),
        type_count=2 * len(names),
    )
    names += tuple(f"reverse {name}" for name in names)
    return replace(graph, **edges._asdict(), edge_type_names=names)


def ring_like(size: GraphSize, features: int) -> Graph:
    """A few nodes, with the classes and the kinds of edges that a graph of this size has."""
    nodes = np.arange(_RING)
    return Graph.build(
        edge_index=np.stack([nodes, np.roll(nodes, 1)]),
        features=np.random.default_rng(0).random((_RING, features), np.float32),
        labels=nodes % size.classes,
        class_names=[str(label) for label in range(size.classes)],
        directed=size.is_directed,
        edge_weight=1.0 + nodes if size.is_weighted else None,
        edge_type=nodes % size.edge_types if size.edge_types else None,
        edge_type_names=[str(code) for code in range(size.edge_types)],
    )
