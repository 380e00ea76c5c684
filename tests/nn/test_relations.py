"""Weights, types and both directions, against PyG."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.stock import StockModel, stock_layer
from hpcgnn.data.graph import Graph
from hpcgnn.kernels.fast_path import forcing
from hpcgnn.learners.base import Fitted
from hpcgnn.nn.hetero import HeteroConv
from hpcgnn.nn.relations import MOST_RELATIONS, Relations
from hpcgnn.registry import ENCODERS
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.kernels.forms import DEVICE, KERNELS_ALONE
from tests.nn.layers import each_layer, make
from tests.nn.parity import FEATURES, GRAPHS, assert_parity
from tests.nn.valued import StockHetero, bound, takes_weights, valued_graph
from tests.train.groups import BASE, assert_same, together

BOTH = replace(BASE, direction="both")


def assert_weighted_parity(layer, device="cpu", **options):
    ours, stock = make(layer, FEATURES, 20)
    graph = valued_graph(whole=not takes_weights(stock), **options)
    stock = bound(stock, graph.edge_index, graph.edge_weight)
    assert_parity(ours, stock, graph, device, Relations.fit(graph).matrices(graph))


@each_layer
@pytest.mark.parametrize(("directed", "scale"), [(False, 1), (True, 1), (False, 100)])
def test_weighted_edges_match_pyg(layer, directed, scale):
    assert_weighted_parity(layer, directed=directed, scale=scale)


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["gcn", "gat", "gen learn_t"])
def test_weighted_edges_match_pyg_in_triton(layer):
    with forcing(KERNELS_ALONE):
        assert_weighted_parity(layer, DEVICE, directed=True)


@pytest.mark.parametrize("layer", ENCODERS)
def test_types_and_reverses_match_pyg_s_hetero_conv(layer):
    graph = valued_graph(types=2, directed=True)
    ours = HeteroConv(make(layer, FEATURES, 20)[0] for _ in range(4))
    stock = StockHetero(lambda: make(layer, FEATURES, 20)[1], graph)
    assert_parity(ours, stock, graph, relations=Relations.fit(graph, "both").matrices(graph))


def assert_pyg_gives_the_probabilities(graph, model, settings, result):
    stock = StockModel(model, settings, FEATURES, 3)
    for number, layer in enumerate(convs := stock.encoder["convs"]):
        if graph.edge_type is None:
            bound(layer, graph.edge_index, graph.edge_weight)
        else:
            shape = [FEATURES, *settings.hidden][number : number + 2]
            convs[number] = StockHetero(lambda s=shape: stock_layer(model, *s, settings), graph)
    stock.load_state_dict({name: torch.tensor(a) for name, a in result.fitted.weights.items()})
    expected = stock.eval()(torch.from_numpy(graph.features), None).softmax(dim=1)
    actual = result.artifacts["probabilities"]["probabilities"]
    np.testing.assert_allclose(actual, expected.detach(), atol=1e-5, err_msg=model)


@pytest.mark.slow
def test_one_worker_and_two_match_pyg(tmp_path):
    graphs = valued_graph(nodes=90), valued_graph(nodes=93, types=2, directed=True)
    cases = [(graph, model, BOTH) for graph in graphs for model in ENCODERS]
    for case, observed in zip(cases, together(2, tmp_path / "meeting", cases)[0], strict=True):
        assert_same(case, observed)
        assert_pyg_gives_the_probabilities(*case, observed[1])
        assert_pyg_gives_the_probabilities(*case, fit(*case, keep=["probabilities"]))


@pytest.mark.parametrize("model", ["gen", "appnp", "one-layer", "trees"])
def test_a_saved_model_finds_the_types_by_name(model):
    graph = valued_graph(types=3, directed=True)
    fitted = fit(
        graph, model, replace(BOTH, leaf_size=2, norm="batch", degree_features=True)
    ).fitted
    renumbered = graph.with_edges_like(is_weighted=True, type_names=["2", "new", "1", "0"])
    loaded = Fitted.from_arrays(fitted.to_arrays())
    np.testing.assert_allclose(loaded.predict_proba(renumbered), fitted.probabilities, atol=1e-6)
    assert np.ptp(fitted.probabilities[:, 0]) > 1e-4


def edges_with(**values):
    count = len(next(iter(values.values())))
    edge_index = np.array([np.zeros(count, int), np.arange(count) + 1])
    nodes = {"features": np.ones((count + 1, 1)), "labels": np.arange(count + 1) % 2}
    return Graph.build(edge_index=edge_index, directed=True, **nodes, **values)


def test_negative_weights_are_a_relation_of_their_own():
    graph = edges_with(edge_weight=np.array([2, -3, 4]))
    columns = [matrix.toarray()[1:, 0].tolist() for matrix in Relations.fit(graph).matrices(graph)]
    assert columns == [[2, 0, 4], [0, 3, 0]]


def test_the_rarest_of_many_types_share_a_relation():
    graph = edges_with(edge_type=np.repeat(np.arange(10), np.arange(1, 11)))
    sizes = [matrix.nnz for matrix in Relations.fit(graph).matrices(graph)]
    assert (len(sizes), sizes) == (MOST_RELATIONS, [10, 9, 8, 7, 6, 5, 4, 3 + 2 + 1])


@pytest.mark.parametrize("types", [0, 3, 12])
def test_the_relations_add_up_to_the_magnitudes_of_all_edges(types):
    graph = valued_graph(types=types, directed=True, nodes=12)
    signs = np.random.default_rng(0).choice(np.float32([-1, 1]), len(graph.edge_weight))
    expected = np.zeros((12, 12))
    np.add.at(expected, tuple(graph.edge_index[::-1]), graph.edge_weight)
    graph = replace(graph, edge_weight=graph.edge_weight * signs)
    matrices = Relations.fit(graph).matrices(graph)
    np.testing.assert_array_equal(sum(matrices).toarray(), expected)
    assert all(matrix.nnz == np.count_nonzero(matrix.toarray()) for matrix in matrices)


def test_both_directions_change_nothing_on_an_undirected_graph():
    forward, both = (fit(GRAPHS["plain"], "gcn", settings).curves for settings in (BASE, BOTH))
    assert forward == both


@pytest.mark.parametrize("model", ["sage", "trees"])
def test_only_both_directions_learn_a_label_that_lies_downstream(model):
    features, nodes = np.random.default_rng(0).standard_normal((300, 1)), np.arange(300)
    after = np.roll(nodes, -1)
    graph = Graph.build(
        edge_index=np.array([nodes, after]),
        features=features,
        labels=features[after, 0] > 0,
        class_names="ab",
        directed=True,
    )
    settings = Settings(hidden=(8,), head="none", lr=0.1, epochs=30, threads=1)
    scores = [
        fit(graph, model, replace(settings, direction=direction)).test.accuracy
        for direction in ("forward", "both")
    ]
    assert scores[0] < 0.7
    assert scores[1] > 0.9


@pytest.mark.parametrize("density", [1, 0.1])
def test_degree_features_show_a_network_the_weight_that_a_mean_hides(density):
    rng, nodes = np.random.default_rng(0), np.arange(300)
    weights = rng.choice([1000, 9000], 300)
    graph = Graph.build(
        edge_index=np.array([np.roll(nodes, 1), nodes]),
        features=rng.random((300, 4)) < density,
        labels=weights > 1000,
        class_names="ab",
        directed=True,
        edge_weight=weights,
    )
    settings = Settings(hidden=(8,), head="none", lr=0.1, epochs=30, threads=1)
    assert fit(graph, "sage", settings).test.accuracy < 0.7
    assert fit(graph, "sage", replace(settings, degree_features=True)).test.accuracy > 0.9
