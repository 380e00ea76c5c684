"""Each of our layers beside PyG's."""

import pytest
import torch
import torch_geometric.nn as pyg

from benchmarks.stock import StockOneLayer
from hpcgnn.nn.cheb import ChebConv
from hpcgnn.nn.gat import GATConv
from hpcgnn.nn.gcn import GCNConv
from hpcgnn.nn.gen import GENConv
from hpcgnn.nn.one_layer import OneLayerConv
from hpcgnn.nn.sage import SAGEConv
from hpcgnn.nn.tag import TAGConv

LAYERS = {
    "gcn": lambda i, o: (GCNConv(i, o), pyg.GCNConv(i, o)),
    "sage": lambda i, o: (SAGEConv(i, o), pyg.SAGEConv(i, o)),
    "tag": lambda i, o: (TAGConv(i, o), pyg.TAGConv(i, o)),
    "tag k=1": lambda i, o: (TAGConv(i, o, 1), pyg.TAGConv(i, o, K=1)),
    "cheb": lambda i, o: (ChebConv(i, o), pyg.ChebConv(i, o, K=3)),
    "cheb k=1": lambda i, o: (ChebConv(i, o, 1), pyg.ChebConv(i, o, K=1)),
    "cheb k=5": lambda i, o: (ChebConv(i, o, 5), pyg.ChebConv(i, o, K=5)),
    "gat": lambda i, o: (GATConv(i, o), pyg.GATConv(i, o)),
    "gat heads=4": lambda i, o: (GATConv(i, o, 4), pyg.GATConv(i, o // 4, heads=4)),
    "gen": lambda i, o: (GENConv(i, o), pyg.GENConv(i, o)),
    "gen learn_t": lambda i, o: (GENConv(i, o, True), pyg.GENConv(i, o, learn_t=True)),
    "one-layer": lambda i, o: (OneLayerConv(i, o), StockOneLayer(i, o)),
}
each_layer = pytest.mark.parametrize("layer", LAYERS)


def make(layer, inputs, outputs):
    torch.manual_seed(0)
    return LAYERS[layer](inputs, outputs)
