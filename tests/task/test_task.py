from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import preprocessing

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import UNLABELLED, as_dense
from hpcgnn.errors import HpcgnnError
from hpcgnn.task.scaling import scale_features
from hpcgnn.task.splits import given_split, per_class_split, random_split, stratified_split
from hpcgnn.task.task import make_task
from hpcgnn.train.settings import Settings

GRAPH = generate(Recipe(nodes=20_000, features=20, classes=4))


def task(seed=0, **changes):
    return make_task(GRAPH, Settings(**changes), seed)


def features(graph=GRAPH, **changes):
    settings = Settings(**changes)
    return scale_features(make_task(graph, settings, 0).features(), settings.feature_scaling)


@given(labelled=st.integers(5, 200), seed=st.integers(0, 2**63 - 1))
def test_a_random_split_divides_the_labelled_nodes(small_graph, labelled, seed):
    labels = np.where(np.arange(200) < labelled, small_graph.labels, UNLABELLED)
    split = random_split(replace(small_graph, labels=labels), seed)
    assert (len(split.train), len(split.val)) == (labelled * 6 // 10, labelled * 2 // 10)
    assert sorted(np.concatenate(split)) == list(range(labelled))


def test_given_splits_rotate_with_the_seed(small_graph):
    codes = np.stack([np.arange(200) % 4, (np.arange(200) + 1) % 4])
    graph = replace(small_graph, given_splits=codes)
    assert [given_split(graph, seed).train[0] for seed in range(4)] == [1, 0, 1, 0]


def test_noise_leaves_the_split_alone():
    noisy = task(feature_noise=0.3, label_noise=0.3)
    assert all(map(np.array_equal, task().split, noisy.split, strict=False))
    assert not np.array_equal(task().split.test, task(seed=1).split.test)


def test_feature_noise_is_one_gaussian_draw_a_seed():
    low, high = (features(feature_noise=d) - as_dense(GRAPH.features) for d in (0.1, 0.4))
    assert (high.mean(), high.std()) == pytest.approx((0, 0.4), abs=0.003)
    np.testing.assert_allclose(high, 4 * low, atol=1e-5)
    assert features() is GRAPH.features


@pytest.mark.parametrize(
    ("kind", "shares"), [("uniform", [0.7, 0.1, 0.1, 0.1]), ("pair", [0.7, 0.3, 0, 0])]
)
@pytest.mark.parametrize("on_val", [False, True])
def test_label_noise_flips_the_right_labels(kind, shares, on_val):
    noisy = task(label_noise=0.3, label_noise_kind=kind, label_noise_on_val=on_val)
    steps = (noisy.graph.labels - GRAPH.labels) % 4
    train, val, _ = (np.bincount(steps[n], minlength=4) / len(n) for n in noisy.split)
    assert train == pytest.approx(shares, abs=0.015)
    assert val == pytest.approx(shares if on_val else [1, 0, 0, 0], abs=0.025 * on_val)
    assert (noisy.graph.labels[noisy.split.test] == UNLABELLED).all()


@given(sizes=st.lists(st.integers(3, 60), min_size=2, max_size=3), seed=st.integers(0, 99))
def test_a_stratified_split_keeps_each_class_s_share(small_graph, sizes, seed):
    labels = np.repeat([*range(len(sizes)), UNLABELLED], [*sizes, 200 - sum(sizes)])
    graph = replace(small_graph, labels=labels)
    split = stratified_split(graph, seed)
    assert list(map(len, split)) == list(map(len, random_split(graph, seed)))
    assert sorted(np.concatenate(split)) == list(range(sum(sizes)))
    for nodes, share in zip(split, (0.6, 0.2, 0.2), strict=True):
        counts = np.bincount(labels[nodes], minlength=len(sizes))
        assert counts == pytest.approx(np.multiply(sizes, share), abs=2)


@pytest.mark.parametrize("density", [0.05, 1.0])
@pytest.mark.parametrize(
    ("scaling", "reference"),
    [
        ("max", lambda x: x / abs(x).max()),
        ("row", preprocessing.normalize),
        ("standard", preprocessing.scale),
    ],
)
def test_scalings_are_the_usual_ones(density, scaling, reference):
    graph = generate(Recipe(nodes=30, density=density))
    scaled = features(graph, feature_scaling=scaling)
    assert scaled.dtype == np.float32
    expected = reference(as_dense(graph.features).astype(float))
    np.testing.assert_allclose(as_dense(scaled), expected, atol=1e-5)


def test_a_ranking_objective_is_refused_where_validation_has_one_class():
    codes = np.where(GRAPH.labels == 0, np.arange(20_000) % 3 + 1, 1)
    graph = replace(GRAPH, given_splits=codes[None])
    assert len(make_task(graph, Settings(split="given"), 0).val.nodes)
    with pytest.raises(HpcgnnError, match="one class, so ROC-AUC"):
        make_task(graph, Settings(split="given", objective="roc_auc"), 0)


def test_some_nodes_get_the_noise_that_one_draw_for_the_whole_graph_gives_them():
    noise = np.random.default_rng([3, 1]).standard_normal((20_000, 20), dtype=np.float32)
    expected, nodes = noise * 0.3 + as_dense(GRAPH.features), np.arange(5, 20_000, 7)
    assert np.array_equal(task(3, feature_noise=0.3).features(), expected)
    assert np.array_equal(task(3, feature_noise=0.3).features(nodes), expected[nodes])


@pytest.mark.parametrize("split", ["random", "stratified"])
def test_fractions_size_the_parts_exactly(split):
    parts = task(split=split, train_fraction=0.29, val_fraction=0.0201).split
    assert list(map(len, parts)) == [5800, 402, 13798]


@given(train=st.integers(1, 20), val=st.integers(1, 20), seed=st.integers(0, 99))
def test_a_split_per_class_takes_so_many_of_each(small_graph, train, val, seed):
    split = per_class_split(small_graph, seed, train, val)
    counts = [np.bincount(small_graph.labels[nodes]).tolist() for nodes in split[:2]]
    assert counts == [[train] * 3, [val] * 3]
    assert sorted(np.concatenate(split)) == list(range(200))
    assert set(split.train) <= set(per_class_split(small_graph, seed, train + 1, val).train)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_fraction": 0.8}, "leave no test nodes"),
        ({"val_fraction": 1e-5}, "val_fraction=1e-05 of 20,000 labelled nodes"),
        ({"split": "per_class", "train_per_class": 9000}, "too few for train_per_class=9000"),
    ],
)
def test_a_split_that_leaves_a_part_empty_is_refused(changes, message):
    with pytest.raises(HpcgnnError, match=message):
        task(**changes)


def test_instance_noise_flips_the_same_nodes_and_sends_like_nodes_to_one_class():
    kinds = np.arange(20_000) % 2
    graph = replace(GRAPH, features=1e6 * np.eye(2, dtype=np.float32)[kinds])
    uniform, instance = (
        make_task(graph, Settings(label_noise=0.3, label_noise_kind=kind), 0).train
        for kind in ("uniform", "instance")
    )
    true = GRAPH.labels[uniform.nodes]
    is_flipped = uniform.labels != true
    assert np.array_equal(is_flipped, instance.labels != true)
    moves = np.stack([true, kinds[uniform.nodes], instance.labels])[:, is_flipped]
    assert np.unique(moves, axis=1).shape[1] == 4 * 2
    assert np.unique(moves[::2], axis=1).shape[1] > 4
