import pytest
import torch_geometric.nn as pyg
from hypothesis import given
from torch import nn

from hpcgnn.registry import paper_settings
from hpcgnn.train.build import build_model
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.nn.parity import FEATURES, GRAPHS, assert_parity
from tests.nn.strategies import graphs


class StockAPPNP(nn.Module):
    """An MLP and PyG's APPNP, under hpcgnn's names for the parameters."""

    def __init__(self, k):
        super().__init__()
        convs = (nn.ModuleDict({"lin": nn.Linear(*shape)}) for shape in [(FEATURES, 20), (20, 3)])
        self.encoder = nn.ModuleDict({"convs": nn.ModuleList(convs)})
        self.propagation = pyg.APPNP(K=k, alpha=0.1)

    def forward(self, x, edge_index):
        hidden, output = self.encoder.convs
        return self.propagation(output.lin(hidden.lin(x).relu()), edge_index)


def make(k):
    settings = Settings(hidden=(20, 20), k=k)
    return build_model("appnp", settings, features=FEATURES, classes=3, seed=0), StockAPPNP(k)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("k", [1, 10])
def test_matches_pyg(graph, k):
    assert_parity(*make(k), GRAPHS[graph])


@given(graph=graphs())
def test_matches_pyg_on_random_graphs(graph):
    assert_parity(*make(4), graph)


def test_it_learns_with_its_own_defaults(small_graph):
    settings = Settings(**paper_settings("appnp", "") | {"epochs": 60})
    assert fit(small_graph, "appnp", settings).val.accuracy > 0.7
