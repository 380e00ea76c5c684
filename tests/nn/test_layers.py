import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.stock import StockOneLayer, edge_index_of
from hpcgnn.nn import softmax_aggregation
from hpcgnn.nn.cheb import ChebConv
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.gat import GATConv
from hpcgnn.nn.gcn import GCNConv
from hpcgnn.nn.gen import GENConv
from hpcgnn.nn.one_layer import OneLayerConv
from hpcgnn.nn.sage import SAGEConv
from hpcgnn.nn.tag import TAGConv
from tests.nn.parity import FEATURES, GRAPHS, assert_parity, graphs, make_graph, random_edges

LAYERS = {
    "gcn": lambda i, o: (GCNConv(i, o), pyg.GCNConv(i, o)),
    "sage": lambda i, o: (SAGEConv(i, o), pyg.SAGEConv(i, o)),
    "tag": lambda i, o: (TAGConv(i, o), pyg.TAGConv(i, o)),
    "tag k=1": lambda i, o: (TAGConv(i, o, 1), pyg.TAGConv(i, o, K=1)),
    "cheb": lambda i, o: (ChebConv(i, o), pyg.ChebConv(i, o, K=3)),
    "cheb k=1": lambda i, o: (ChebConv(i, o, 1), pyg.ChebConv(i, o, K=1)),
    "cheb k=5": lambda i, o: (ChebConv(i, o, 5), pyg.ChebConv(i, o, K=5)),
    "gat": lambda i, o: (GATConv(i, o), pyg.GATConv(i, o)),
    "gat heads=4": lambda i, o: (GATConv(i, o, 4), pyg.GATConv(i, o // 4, heads=4)),
    "gen": lambda i, o: (GENConv(i, o), pyg.GENConv(i, o)),
    "gen learn_t": lambda i, o: (GENConv(i, o, True), pyg.GENConv(i, o, learn_t=True)),
    "one-layer": lambda i, o: (OneLayerConv(i, o), StockOneLayer(i, o)),
}
each_layer = pytest.mark.parametrize("layer", LAYERS)


def make(layer, inputs, outputs):
    torch.manual_seed(0)
    return LAYERS[layer](inputs, outputs)


@each_layer
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("width", [FEATURES, 20])
def test_matches_pyg(layer, graph, width):
    assert_parity(*make(layer, FEATURES, width), GRAPHS[graph])


@each_layer
@given(graph=graphs(), width=st.sampled_from([4, FEATURES, 20]))
def test_matches_pyg_on_random_graphs(layer, graph, width):
    assert_parity(*make(layer, FEATURES, width), graph)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@each_layer
@pytest.mark.parametrize("graph", GRAPHS)
def test_matches_pyg_on_a_gpu(layer, graph):
    assert_parity(*make(layer, FEATURES, 20), GRAPHS[graph], device="cuda")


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
