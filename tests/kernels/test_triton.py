"""The Triton kernels, which run under Triton's interpreter where there is no GPU."""

import pytest

from hpcgnn.kernels.fast_path import forcing
from tests.kernels.forms import DEVICE, FORM_CASES, KERNELS_ALONE, assert_forms_agree
from tests.nn.layers import each_layer, make
from tests.nn.parity import FEATURES, GRAPHS, assert_parity


@pytest.mark.parametrize(("operation", "dtype", "width", "scale"), FORM_CASES, ids=str)
@pytest.mark.slow
def test_triton_matches_the_plain_form(operation, dtype, width, scale):
    assert_forms_agree(operation, dtype, width, scale)


@pytest.mark.slow
@each_layer
@pytest.mark.parametrize(
    "graph", ["sparse features", "isolated nodes", "no edges", "one-way edges", "hub", "scale 1000"]
)
def test_triton_layers_match_pyg(layer, graph):
    with forcing(KERNELS_ALONE):
        assert_parity(*make(layer, FEATURES, 20), GRAPHS[graph], DEVICE)
