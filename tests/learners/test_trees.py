import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import metrics
from sklearn.feature_selection import f_classif

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import Graph, as_dense
from hpcgnn.learners.aggregates import Aggregates
from hpcgnn.plan.spec import RunSpec
from hpcgnn.task.task import make_task
from hpcgnn.train.loop import fit
from hpcgnn.train.result import Pruned, Suspended
from hpcgnn.train.settings import Settings
from tests.learners.graphs import rare_class_graph
from tests.support import TINY

QUICK = Settings(epochs=25, shrinkage=0.2, leaves=8, threads=1)


def table_of(graph, hops=2):
    aggregates = Aggregates.fit(make_task(graph, QUICK, 0), graph.features, Settings(hops=hops))
    return aggregates, aggregates.table(graph, graph.features)


def test_the_table_is_that_of_a_loop_over_each_node_s_neighbours():
    generator = np.random.default_rng(0)
    edges, x = generator.integers(29, size=(2, 70)), generator.standard_normal((30, 2))
    graph = Graph.build(edge_index=edges, features=x, labels=np.arange(30) % 2, directed=True)
    sources = [np.flatnonzero(row) for row in graph.adjacency.toarray()]
    degrees = np.array([len(own) for own in sources])
    out_degrees = np.bincount(np.concatenate(sources), minlength=30)

    def over_neighbours(statistic, values):
        return np.array([statistic(values[s], axis=0) if len(s) else [0] * 3 for s in sources])

    values = np.column_stack([x, degrees])
    means, deviations = over_neighbours(np.mean, values), over_neighbours(np.std, values)
    expected = [x, degrees, out_degrees, deviations, means, over_neighbours(np.mean, means)]
    np.testing.assert_allclose(table_of(graph)[1], np.column_stack(expected), atol=1e-3)
    np.testing.assert_allclose(table_of(graph, hops=0)[1], x, atol=1e-6)


def test_the_order_of_the_nodes_changes_no_bit_of_the_table():
    graph = generate(Recipe(nodes=300, degree=12, features=9, classes=3, density=0.4))
    graph = replace(graph, features=np.where(as_dense(graph.features), 1.7, -0.3).astype("f4"))
    order = np.random.default_rng(0).permutation(300)
    moved = replace(
        graph,
        adjacency=graph.adjacency[order][:, order].sorted_indices(),
        features=graph.features[order],
    )
    np.testing.assert_array_equal(table_of(moved)[1], table_of(graph)[1][order])


def test_each_type_and_direction_gets_columns_of_its_own():
    edges = np.array([[0, 1, 1, 3, 0], [2, 2, 2, 2, 4]])
    graph = Graph.build(
        edge_index=edges,
        features=np.array([[10.0], [20], [30], [40], [50]]),
        labels=np.arange(5) % 2,
        edge_weight=np.array([1.0, 3, 7, 4, 2]),
        edge_type=np.array([0, 0, 1, 0, 1]),
        directed=True,
    )
    settings = Settings(hops=1, direction="both")
    aggregates = Aggregates.fit(make_task(graph, QUICK, 0), graph.features, settings)
    # For each relation: edges, total weight, largest weight, mean feature and mean degree.
    of_relations = aggregates.table(graph, graph.features)[:, -20:].reshape(5, 4, 5)
    none = [0] * 5
    into_2 = [[3, 8, 4, (10 + 60 + 160) / 8, (2 + 3 + 4) / 8], [1, 7, 7, 20, 1], none, none]
    np.testing.assert_allclose(of_relations[2], into_2)
    np.testing.assert_allclose(of_relations[0], [none, none, [1, 1, 1, 30, 3], [1, 2, 2, 50, 1]])


@pytest.mark.parametrize("density", [0.1, 1.0])
def test_of_many_features_those_that_separate_the_training_classes_are_kept(density):
    graph = generate(Recipe(nodes=200, features=400, classes=3, density=density))
    nodes, labels = make_task(graph, QUICK, 0).train
    statistics, _ = f_classif(as_dense(graph.features)[nodes].astype(float), labels)
    kept = table_of(graph)[0].own
    assert statistics[kept] == pytest.approx(np.sort(statistics)[::-1][:256])


def test_wide_sparse_features_are_never_made_dense():
    generator, nodes, width = np.random.default_rng(0), 3000, 50_000
    features = sp.random_array((nodes, width), density=2e-4, rng=generator, format="csr")
    edges = generator.integers(nodes, size=(2, 30_000))
    graph = Graph.build(edge_index=edges, features=features, labels=np.arange(nodes) % 3)
    tracemalloc.start()
    _, table = table_of(graph)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert table.shape[1] < 500 and peak < 4 * nodes * width / 8


def test_a_label_that_lies_in_the_neighbours_needs_hops():
    graph = rare_class_graph()
    graph = replace(graph, labels=(graph.adjacency @ graph.features[:, 0] > 0).astype(int))
    blind, seeing = (fit(graph, "trees", replace(QUICK, hops=hops)) for hops in (0, 1))
    assert blind.test.accuracy < 0.6 < 0.95 < seeing.test.accuracy


def test_rounds_are_epochs_with_curves_patience_and_an_earliest_best(small_graph):
    result = fit(small_graph, "trees", replace(QUICK, epochs=500, patience=7))
    curve, best = result.curves["val_accuracy"], result.best_epoch
    assert (best, result.val.accuracy) == (np.argmax(curve) + 1, max(curve))
    assert result.epochs_run == best + 7 == len(result.curves["train_accuracy"])
    nodes, labels = make_task(small_graph, QUICK, 0).val
    loss = metrics.log_loss(labels, result.fitted.probabilities[nodes])
    assert result.curves["val_loss"][best - 1] == pytest.approx(loss)
    again = fit(small_graph, "trees", replace(QUICK, epochs=best), rerun="split")
    assert np.array_equal(again.fitted.probabilities, result.fitted.probabilities)


def test_the_seed_decides_the_trees_and_the_threads_do_not():
    graph = rare_class_graph(nodes=6000)
    one, two = (fit(graph, "trees", replace(QUICK, threads=n, epochs=5)) for n in (1, 2))
    assert (one.threads, two.threads) == (1, 2) and one.curves == two.curves
    assert fit(graph, "trees", replace(QUICK, epochs=5), seed=1).curves != one.curves


def test_trees_are_pruned_and_suspended(small_graph):
    pruned = fit(small_graph, "trees", QUICK, prune_thresholds={3: 0, 5: 1.1})
    assert isinstance(pruned, Pruned) and pruned.epochs_run == 5
    assert fit(small_graph, "trees", QUICK, should_suspend=lambda t: t.epoch == 4) == Suspended(4)


def test_settings_of_networks_make_no_other_run_of_trees(data):
    plain, other, deeper = (
        RunSpec.of(data.find(TINY), "trees", 0, changes)
        for changes in ({}, {"hidden": [4], "lr": 0.5, "workers": 2}, {"leaves": 64})
    )
    assert plain.run_id == other.run_id != deeper.run_id and other.settings.workers == 1


@pytest.mark.parametrize("classes", [2, 4])
def test_a_tiny_graph_without_edges_or_signal_gives_the_class_shares(classes):
    labels = np.array([0] * 9 + [classes - 1])
    graph = Graph.build(edge_index=np.zeros((2, 0), int), features=np.ones((10, 1)), labels=labels)
    assert not fit(graph, "trees", QUICK, keep=["model", "embeddings"]).predictions.any()
