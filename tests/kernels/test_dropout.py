import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn.kernels.dropout import DropoutKeys
from hpcgnn.kernels.product import SparseMatrix
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import dense


@pytest.fixture(params=["dense", "sparse"])
def dropped(request):
    def drop(nodes=400, channels=203, probability=0.2, seed=0, epoch=1, layer=0, rows=None):
        keys = DropoutKeys(seed, torch.zeros(1, dtype=torch.int64))
        keys.prepare(range(epoch, epoch + 1))
        context = GraphContext(sp.csr_array((nodes, nodes))).keyed(keys)
        context = context if rows is None else context.into(np.array(rows))
        x = torch.ones(nodes if rows is None else len(rows), channels)
        if request.param == "sparse":
            x = SparseMatrix.of(x.numpy(), x.device, x.dtype)
        return dense(context.drop(x, probability, layer=layer))

    return drop


@pytest.mark.parametrize("probability", [0.05, 0.2, 0.5, 0.9])
def test_drops_at_the_asked_rate_and_keeps_the_mean(dropped, probability):
    out = dropped(nodes=4000, probability=probability)
    assert out.unique().tolist() == pytest.approx([0, 1 / (1 - probability)])
    zeros = (out == 0).double()
    assert zeros.mean() == pytest.approx(probability, abs=0.002)
    for axis in (0, 1):
        binomial = (probability * (1 - probability) / zeros.shape[axis]) ** 0.5
        assert zeros.mean(axis).std() == pytest.approx(binomial, rel=0.2)


def test_channels_are_uncorrelated_and_so_are_nodes(dropped):
    out = dropped(nodes=1000, channels=1000, probability=0.5).numpy()
    for matrix in (out, out.T):
        pairs = np.corrcoef(matrix)[np.triu_indices(1000, 1)]
        assert pairs.std() == pytest.approx(1000**-0.5, rel=0.05)
        assert abs(pairs).max() < 0.2


@pytest.mark.parametrize("change", [{"seed": 1}, {"epoch": 2}, {"layer": 1}])
def test_each_key_draws_an_independent_mask(dropped, change):
    assert torch.equal(dropped(), dropped())
    assert abs(np.corrcoef(dropped().flatten(), dropped(**change).flatten())[0, 1]) < 0.015


@given(rows=st.lists(st.integers(0, 399), min_size=1))
def test_a_node_s_mask_does_not_depend_on_its_company(dropped, rows):
    assert torch.equal(dropped(rows=rows), dropped()[rows])
