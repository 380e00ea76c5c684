import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn.data import partitioning
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import Graph
from hpcgnn.data.partitioning import assign_owners


def cut(adjacency, owners):
    targets, sources = adjacency.tocoo().coords
    return np.mean(owners[targets] != owners[sources])


@given(nodes=st.integers(8, 120), degree=st.floats(0, 7), workers=st.integers(1, 8))
def test_every_worker_owns_a_node(nodes, degree, workers):
    graph = generate(Recipe(nodes=nodes, degree=degree, features=1))
    assert set(assign_owners(graph.adjacency, workers)) == set(range(workers))


def test_parts_have_equal_work_and_keep_neighbours_together():
    order = np.random.default_rng(0).permutation(3000)
    ring = [(order[node], order[node - step]) for node in range(3000) for step in (1, 2)]
    clique = [(a, b) for a in order[:200] for b in order[:200]]
    graph = Graph.build(
        edge_index=np.array(ring + clique).T, features=np.ones((3000, 1)), labels=order % 2
    )
    owners = assign_owners(graph.adjacency, 4)
    work = np.bincount(owners, 128 + graph.adjacency.sum(axis=1))
    assert work.max() < 1.03 * work.min()
    assert np.bincount(owners).max() > 1.4 * np.bincount(owners).min()
    assert cut(graph.adjacency, owners) < 0.02


def test_a_sample_of_the_edges_finds_what_node_numbers_hide(monkeypatch):
    adjacency = generate(Recipe(nodes=8000, degree=40, features=1, reach=0.02)).adjacency
    monkeypatch.setattr(partitioning, "_MOST_EDGES_SEEN", 100)
    assert cut(adjacency, np.arange(8000) // 2000) > 0.7
    assert cut(adjacency, assign_owners(adjacency, 4)) < 0.05


def test_a_partition_is_kept_and_a_damaged_one_is_made_again(data, monkeypatch):
    dataset = data.find("generated")
    owners = data.owners(dataset, 3)
    (path,) = (data.root / "partitions").iterdir()
    path.write_bytes(path.read_bytes()[:-40])
    assert np.array_equal(data.owners(dataset, 3), owners)
    monkeypatch.setattr(partitioning, "assign_owners", lambda *_: pytest.fail("not kept"))
    assert np.array_equal(data.owners(dataset, 3), owners)
