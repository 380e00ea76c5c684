import pytest
from hypothesis import given

from benchmarks.stock import StockModel
from hpcgnn.registry import paper_settings
from hpcgnn.train.build import build_model
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.nn.parity import FEATURES, GRAPHS, assert_parity
from tests.nn.strategies import graphs


def make(k):
    settings = Settings(hidden=(20, 20), k=k)
    ours = build_model("appnp", settings, features=FEATURES, classes=3, seed=0)
    return ours, StockModel("appnp", settings, FEATURES, 3)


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
