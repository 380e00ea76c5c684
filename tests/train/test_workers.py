"""Several gloo workers must compute what one does."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn.data.graph import Graph
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.registry import ENCODERS
from hpcgnn.train.partitioning import assign_owners
from tests.nn.strategies import graphs
from tests.train.groups import BASE, assert_same, cases_for, graph_for, observe, together


@pytest.mark.parametrize("workers", [2, 3])
@pytest.mark.slow
def test_workers_compute_what_one_does(workers, tmp_path):
    cases = cases_for(workers)
    leader, *others = together(workers, tmp_path / "meeting", cases)
    for number, case in enumerate(cases):
        assert_same(case, leader[number])
        assert all(other[number][1].curves == leader[number][1].curves for other in others)


@pytest.mark.slow
def test_workers_in_bf16_stay_close_to_one(tmp_path):
    settings = replace(BASE, precision="bf16", norm="batch")
    cases = [(graph_for("plain", 2), model, settings) for model in ENCODERS]
    for case, (_, result) in zip(cases, together(2, tmp_path / "meeting", cases)[0], strict=True):
        expected = observe(*case, ProcessGroup())[1].curves["train_loss"]
        assert result.curves["train_loss"] == pytest.approx(expected, rel=0.02)


@given(graph=graphs(), workers=st.integers(1, 8))
def test_every_worker_owns_a_node(graph, workers):
    assert set(assign_owners(graph.adjacency, workers, 4)) == set(range(workers))


def test_shares_have_equal_work_and_keep_neighbours_together():
    order = np.random.default_rng(0).permutation(3000)
    ring = [(order[node], order[node - step]) for node in range(3000) for step in (1, 2)]
    clique = [(a, b) for a in order[:60] for b in order[:60]]
    graph = Graph.build(
        edge_index=np.array(ring + clique).T, features=np.ones((3000, 1)), labels=order % 2
    )
    owners = assign_owners(graph.adjacency, 4, width=10)
    work = np.bincount(owners, 30 + 14 * graph.adjacency.sum(axis=1))
    assert work.max() < 1.03 * work.min()
    assert np.bincount(owners).max() > 2 * np.bincount(owners).min()
    targets, sources = graph.adjacency.tocoo().coords
    assert np.mean(owners[targets] != owners[sources]) < 0.02
