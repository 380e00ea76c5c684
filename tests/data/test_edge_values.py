from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgnn.data.cache import DataCache
from hpcgnn.data.graph import Graph
from hpcgnn.errors import HpcgnnError

NAMES = ("call", "mail", "visit")


def graph_of(rows, *, weighted=True, names=NAMES, directed=False):
    sources, targets, types, weights = np.array(rows, float).reshape(-1, 4).T
    return Graph.build(
        edge_index=np.array([sources, targets], int),
        features=np.ones((5, 1)),
        labels=np.arange(5) % 2,
        directed=directed,
        edge_weight=weights if weighted else None,
        edge_type=types.astype(int) if names else None,
        edge_type_names=names,
    )


def listed(graph):
    count = graph.edge_index.shape[1]
    types = [None] * count if graph.edge_type is None else graph.edge_type.tolist()
    weights = [1] * count if graph.edge_weight is None else graph.edge_weight.tolist()
    return dict(zip(zip(*graph.edge_index.tolist(), types, strict=True), weights, strict=True))


node = st.integers(0, 4)
edge_lists = st.lists(st.tuples(node, node, st.integers(0, 2), st.integers(-2, 3)), max_size=20)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(edge_lists, st.booleans(), st.booleans())
def test_repeats_add_up_in_any_order(rows, directed, typed):
    given = Counter()
    for source, target, kind, weight in rows:
        if source != target:
            given[source, target, kind if typed else None] += weight
    mirror = {(target, source, kind): weight for (source, target, kind), weight in given.items()}
    if not directed and mirror != dict(given):
        given.update(mirror)
    options = {"directed": directed, "names": NAMES if typed else None}
    graph = graph_of(rows, **options)
    assert listed(graph) == {edge: weight for edge, weight in given.items() if weight}
    assert set(graph.adjacency.data) <= {1}
    assert graph.adjacency.nnz == len({edge[:2] for edge in listed(graph)})
    assert graph_of(rows[::-1], **options).fingerprint() == graph.fingerprint()


def test_edges_that_are_listed_both_ways_are_not_doubled():
    one_way = [(0, 1, 0, 2.5), (1, 2, 1, 4)]
    both_ways = [*one_way, (1, 0, 0, 2.5), (2, 1, 1, 4)]
    assert graph_of(both_ways).fingerprint() == graph_of(one_way).fingerprint()


def test_edge_values_pass_through_the_cache_and_change_the_fingerprint(tmp_path):
    rows, cache = [(0, 1, 0, 2.5), (0, 1, 2, 4), (3, 1, 1, 1)], DataCache(tmp_path)
    dataset = cache.add("mine", graph_of(rows, directed=True))
    loaded = cache.load(cache.find("mine"))
    assert listed(loaded) == {(0, 1, 0): 2.5, (0, 1, 2): 4, (3, 1, 1): 1}
    assert (loaded.edge_type_names, loaded.is_directed, loaded.size) == (NAMES, True, dataset.size)
    forms = [graph_of(rows, weighted=w, names=n) for w in (True, False) for n in (NAMES, None)]
    assert len({graph.fingerprint() for graph in forms}) == 4


def test_a_directed_graph_has_the_fingerprint_of_release_0_2():
    graph = graph_of([(0, 1, 0, 1), (3, 1, 0, 1)], weighted=False, names=None, directed=True)
    assert graph.fingerprint() == "9837675da5e0e7cc"


def test_types_are_matched_by_name_for_a_model_of_another_graph():
    graph = graph_of([(0, 1, 0, 2), (0, 1, 1, 3), (2, 3, 2, 5)], directed=True)
    like = graph.with_edges_like
    assert listed(like(is_weighted=True, type_names=["visit", "fax", "call"])) == {
        (0, 1, 2): 2,
        (2, 3, 0): 5,
    }
    assert listed(like(is_weighted=True, type_names=[])) == {(0, 1, None): 5, (2, 3, None): 5}
    plain = like(is_weighted=False, type_names=[])
    assert listed(plain) == {(0, 1, None): 1, (2, 3, None): 1}
    with pytest.raises(HpcgnnError, match="takes edges with types"):
        plain.with_edges_like(is_weighted=False, type_names=NAMES)


@pytest.mark.parametrize("weight", [np.nan, np.inf, 1e39])
def test_a_weight_that_is_no_float32_is_refused(weight):
    with pytest.raises(HpcgnnError, match="weight is missing, infinite or too large"):
        graph_of([(0, 1, 0, weight)])
