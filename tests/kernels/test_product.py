from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn.kernels import product
from hpcgnn.kernels.product import SparseMatrix

CPU = torch.device("cpu")


def features(nodes, columns, density, dtype=torch.float32):
    matrix = sp.random_array((nodes, columns), density=density, rng=np.random.default_rng(0))
    return SparseMatrix.of(matrix, CPU, dtype)


@given(nodes=st.integers(200, 900), columns=st.integers(1, 9), bands=st.integers(2, 40))
def test_a_gradient_in_bands_is_the_whole_one(nodes, columns, bands):
    x, grad, weight = features(nodes, columns, 0.4), torch.randn(nodes, 5), torch.zeros(columns, 5)
    with patch.object(product, "_BYTES_A_BAND", grad.nbytes // bands):
        (x @ weight.requires_grad_()).backward(grad)
        assert x._bands_for(grad) > 1
    torch.testing.assert_close(weight.grad, x.to_dense().t() @ grad, atol=1e-4, rtol=1e-5)


def test_bands_in_bf16_lose_little_more_than_one_rounding(monkeypatch):
    x, grad = features(8000, 20, 0.5, torch.bfloat16), torch.rand(8000, 16).bfloat16()
    monkeypatch.setattr(product, "_BYTES_A_BAND", grad.nbytes // 100)
    assert x._bands_for(grad) == 100
    exact = x.to_dense().double().t() @ grad.double()
    torch.testing.assert_close(x.transposed_times(grad).double(), exact, atol=0, rtol=0.005)


@pytest.mark.parametrize("shape", [(300, 300), (300, 200), (0, 5), (300, 0)])
def test_bands_never_take_more_memory_than_the_gradient(monkeypatch, shape):
    monkeypatch.setattr(product, "_BYTES_A_BAND", 1)
    assert features(*shape, 1.0)._bands_for(torch.ones(shape[0], 4)) <= 1
