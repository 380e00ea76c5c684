"""Graphs whose edges have weights and types, and PyG's layers bound to those edges."""

import inspect

import numpy as np
import torch
import torch_geometric.nn as pyg

from hpcgnn.data.graph import Graph
from tests.nn.parity import FEATURES, random_edges


def valued_graph(*, whole=True, types=0, directed=False, scale=1.0, nodes=40):
    """Its last nodes have no edge."""
    rng, count = np.random.default_rng(0), 3 * nodes
    return Graph.build(
        edge_index=random_edges(nodes - 3, count).T,
        features=rng.standard_normal((nodes, FEATURES)) * scale,
        labels=np.arange(nodes) % 3,
        directed=directed,
        edge_weight=rng.integers(1, 9, count) if whole else rng.lognormal(0, 2, count),
        edge_type=rng.integers(types, size=count) if types else None,
    )


def takes_weights(layer):
    return "edge_weight" in inspect.signature(layer.forward).parameters


def bound(layer, edge_index, weights):
    """A layer that takes no `edge_weight` gets each edge as many times as its weight says."""
    edge_index, weights = torch.tensor(edge_index.copy()), torch.tensor(weights)

    def arguments(module, given):
        if takes_weights(module):
            return given[0], edge_index, weights.to(given[0].dtype)
        assert (weights == weights.long()).all()
        return given[0], edge_index.repeat_interleave(weights.long(), dim=1)

    layer.register_forward_pre_hook(arguments)
    return layer


class StockHetero(torch.nn.Module):
    """PyG's HeteroConv over the types, commonest first, and then over their reverses."""

    def __init__(self, make_layer, graph):
        super().__init__()
        order = np.argsort(-np.bincount(graph.edge_type), kind="stable")
        self.convs = torch.nn.ModuleList(
            bound(make_layer(), edge_index[:, own], graph.edge_weight[own])
            for edge_index in (graph.edge_index, graph.edge_index[::-1])
            for own in (graph.edge_type == code for code in order)
        )

    def forward(self, x, _):
        convs = {("node", f"r{number}", "node"): conv for number, conv in enumerate(self.convs)}
        unused = dict.fromkeys(convs, torch.zeros(2, 0, dtype=torch.long))
        return pyg.HeteroConv(convs, aggr="sum")({"node": x}, unused)["node"]
