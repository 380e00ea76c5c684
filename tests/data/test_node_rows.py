import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn.data import rows
from hpcgnn.data.node_rows import NodeRows


@given(owners=st.lists(st.integers(0, 2), min_size=1, max_size=30), seed=st.integers(0, 99))
def test_the_workers_rows_add_up_to_those_of_the_whole_array(owners, seed):
    owners, random = np.array(owners), np.random.default_rng(seed)
    whole, nodes = random.random((len(owners), 4)), random.permutation(len(owners))[:seed]
    parts = [
        NodeRows(whole[is_own], np.where(is_own, is_own.cumsum() - 1, -1))
        for is_own in (owners == rank for rank in range(3))
    ]
    assert np.array_equal(sum(part[nodes] for part in parts), whole[nodes])
    assert np.array_equal(sum(part.pick(nodes)[:, 2] for part in parts), whole[nodes, 2])


def test_a_function_is_given_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr(rows, "VALUES_A_BLOCK", 12)
    whole, sizes = np.random.default_rng(0).random((10, 4)), []

    def argmax(block):
        sizes.append(len(block))
        return block.argmax(axis=1)

    assert np.array_equal(NodeRows.of(whole).map(argmax), whole.argmax(axis=1))
    assert max(sizes) == 3
