from unittest.mock import patch

import torch
from hypothesis import example, given
from hypothesis import strategies as st

from hpcgnn.kernels import dense_product


@given(rows=st.integers(1, 900), inputs=st.integers(1, 9), outputs=st.integers(1, 9))
@example(rows=512, inputs=3, outputs=4)
@example(rows=513, inputs=3, outputs=4)
def test_a_split_product_and_its_gradients_are_those_of_the_whole(rows, inputs, outputs):
    shapes = (rows, inputs), (inputs, outputs), (rows, outputs)
    x, weight, grad = (torch.randint(-2, 3, shape).bfloat16().requires_grad_() for shape in shapes)
    with patch.object(dense_product, "_LEAST_WORK_TO_SPLIT", 0):
        split, whole = dense_product.dense_product(x, weight), x @ weight
    assert "Split" in split.grad_fn.name()
    assert split.equal(whole)
    gradients = (torch.autograd.grad(out, (x, weight), grad) for out in (split, whole))
    torch.testing.assert_close(*gradients, atol=0, rtol=0)
