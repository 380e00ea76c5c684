import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.stock import edge_index_of
from hpcgnn.kernels import softmax_aggregation
from hpcgnn.nn.context import GraphContext
from tests.nn.layers import each_layer, make
from tests.nn.parity import FEATURES, GRAPHS, assert_parity, make_graph, random_edges
from tests.nn.strategies import graphs


@each_layer
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("width", [FEATURES, 20])
def test_matches_pyg(layer, graph, width):
    assert_parity(*make(layer, FEATURES, width), GRAPHS[graph])


@each_layer
@given(graph=graphs(), width=st.sampled_from([4, FEATURES, 20]))
def test_matches_pyg_on_random_graphs(layer, graph, width):
    assert_parity(*make(layer, FEATURES, width), graph)


def test_gen_is_exact_when_large_channels_take_several_blocks(monkeypatch):
    monkeypatch.setattr(softmax_aggregation, "_BLOCK_ELEMENTS", 700)
    assert_parity(*make("gen", FEATURES, 20), GRAPHS["scale 1000"])


def test_gen_is_exact_with_a_negative_temperature():
    ours, stock = make("gen learn_t", FEATURES, 20)
    ours.aggr_module["t"].data.fill_(-1)
    assert_parity(ours, stock, GRAPHS["scale 100"])


@each_layer
def test_bf16_is_close_to_pyg(layer):
    ours, stock = make(layer, FEATURES, 20)
    stock.load_state_dict(ours.state_dict())
    graph = GRAPHS["hub"]
    context = GraphContext(graph.adjacency, dtype=torch.bfloat16)
    actual = ours(context.input(graph.features), context)
    expected = stock(torch.from_numpy(graph.features), edge_index_of(graph))
    assert (actual - expected).norm() < 0.02 * expected.norm()


@each_layer
def test_starts_from_pyg_s_distributions(layer):
    ours, stock = make(layer, 300, 400)
    for name, expected in stock.state_dict().items():
        actual = ours.state_dict()[name]
        assert actual.shape == expected.shape
        assert actual.abs().max() == pytest.approx(expected.abs().max().item(), rel=0.03), name


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **kwargs or {})
        for tensor in tree_leaves(out):
            if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
                self.elements = max(self.elements, tensor.numel())
        return out


@each_layer
@pytest.mark.parametrize("scale", [1, 1000])
def test_no_tensor_is_edges_by_width(layer, scale, monkeypatch):
    monkeypatch.setattr(softmax_aggregation, "_BLOCK_ELEMENTS", 20_000)
    nodes, width = 150, 64
    graph = make_graph(nodes, random_edges(nodes, 6000), scale=scale)
    ours, _ = make(layer, FEATURES, width)
    context = GraphContext(graph.adjacency)
    with LargestTensor() as largest:
        ours(context.input(graph.features), context).sum().backward()
    assert nodes * width <= largest.elements < graph.size.edges * width / 20
