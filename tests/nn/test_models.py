import pytest
from hypothesis import given, settings

from benchmarks.stock import StockModel
from hpcgnn.registry import ENCODERS
from hpcgnn.train.build import build_model
from hpcgnn.train.settings import Settings
from tests.nn.parity import FEATURES, GRAPHS, assert_parity
from tests.nn.strategies import graphs

MODELS = [
    *((model, {}) for model in (*ENCODERS, "mlp", "one-layer")),
    *((model, {"head": "none"}) for model in ENCODERS),
    *((model, {"head": "linear", "norm": "layer", "linear_skip": True}) for model in ENCODERS),
    *((model, {"residual_blocks": True, "norm": "layer"}) for model in ENCODERS),
    ("gcn", {"residual_blocks": True, "head": "none", "norm": "batch", "linear_skip": True}),
    ("sage", {"residual_blocks": True, "head": "none", "hidden": (5,)}),
    ("mlp", {"head": "linear"}),
    ("gcn", {"hidden": (12, 12, 12, 12, 12), "norm": "batch", "residual": True}),
    ("gen", {"residual": True, "learn_aggregator": True}),
    ("gat", {"gat_heads": 4, "head": "none", "residual": True, "norm": "layer"}),
    ("tag", {"hidden": (5,), "k": 2}),
]
each_model = pytest.mark.parametrize(("model", "changes"), MODELS, ids=str)


def make(model, changes):
    chosen = Settings(**{"hidden": (16, 16, 8), "head_hidden": 10, "head_dropout": 0} | changes)
    ours = build_model(model, chosen, features=FEATURES, classes=3, seed=0)
    return ours, StockModel(model, chosen, FEATURES, 3)


@each_model
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("training", [True, False])
def test_matches_pyg(model, changes, graph, training):
    ours, stock = make(model, changes)
    assert_parity(ours.train(training), stock, GRAPHS[graph])


@pytest.mark.slow
@each_model
@settings(max_examples=10)
@given(graph=graphs())
def test_matches_pyg_on_random_graphs(model, changes, graph):
    assert_parity(*make(model, changes), graph)
