"""Comparing our fp32 outputs and gradients with stock PyG's in fp64."""

import copy
import re
from collections import defaultdict

import numpy as np
import torch

from benchmarks.stock import edge_index_of
from hpcgnn.data.graph import Graph
from hpcgnn.kernels.fast_path import fast_path
from hpcgnn.kernels.padding import resized
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import dense
from hpcgnn.train.weights import Weights

FEATURES = 12


def make_graph(nodes, edges, *, directed=False, density=1.0, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((nodes, FEATURES)) * (rng.random((nodes, FEATURES)) < density)
    return Graph.build(
        edge_index=np.array(edges, int).reshape(-1, 2).T,
        features=features * scale,
        labels=np.arange(nodes) % 3,
        directed=directed,
    )


def random_edges(nodes, count):
    return np.random.default_rng(1).integers(nodes, size=(count, 2))


GRAPHS = {
    "plain": make_graph(40, random_edges(40, 120)),
    "sparse features": make_graph(40, random_edges(40, 120), density=0.04),
    "isolated nodes": make_graph(40, random_edges(20, 50)),
    "no edges": make_graph(40, []),
    "one-way edges": make_graph(40, random_edges(40, 60), directed=True),
    "hub": make_graph(600, [(0, node) for node in range(600)] + random_edges(600, 300).tolist()),
    "scale 20": make_graph(40, random_edges(40, 120), scale=20),
    "scale 100": make_graph(40, random_edges(40, 120), scale=100),
    "scale 1000": make_graph(40, random_edges(40, 120), scale=1000),
}


def assert_parity(ours, stock, graph, device="cpu", relations=()):
    """Under 1e-4 of a layer's whole gradient, or within 4x of stock fp32's own error."""
    with torch.no_grad():
        generator = torch.Generator().manual_seed(0)
        for parameter in ours.parameters():  # biases start at 0, which would hide their faults
            parameter.add_(0.1 * torch.randn(parameter.shape, generator=generator))
    stock.load_state_dict(ours.state_dict())
    stock.train(ours.training)
    context = GraphContext(
        graph.adjacency,
        device=device,
        pads=fast_path(torch.device(device)).padding,
        relations=relations,
    )
    x = context.input(graph.features)
    is_dense = isinstance(x, torch.Tensor)
    features = dense(x)[:, :FEATURES].cpu()

    def reference(dtype):
        module = copy.deepcopy(stock).to(dtype)
        return _results(module, features.to(dtype), edge_index_of(graph), is_dense)

    exact, rounded = reference(torch.float64), reference(torch.float32)
    Weights(ours.to(device), torch.float32, context.width)
    shapes = {name: value.shape for name, value in exact.items()}
    actual = _results(ours, x, context, is_dense, shapes)
    assert actual.keys() == exact.keys()
    actual, exact, rounded = map(_by_layer, (actual, exact, rounded))
    for name, expected in exact.items():
        error, stock_error = (actual[name] - expected).norm(), (rounded[name] - expected).norm()
        assert error <= max(1e-4 * expected.norm(), 4 * stock_error), name


def _results(module, x, structure, with_input_gradient, shapes=None):
    """With `shapes`, all that lies beyond them is padding, which must be zero."""
    if with_input_gradient:
        x = x.clone().requires_grad_()
    out = module(x, structure)
    shape = shapes["output"] if shapes else out.shape
    pull = torch.randn(shape, generator=torch.Generator().manual_seed(1))
    out.backward(resized(pull, *out.shape).to(out))
    results = {"output": out.detach(), **dict(module.named_buffers())}
    results |= {f"gradient of {name}": p.grad for name, p in module.named_parameters()}
    if with_input_gradient:
        results["input gradient"] = x.grad
    for name, padded in results.items() if shapes else ():
        results[name] = resized(padded, *shapes[name])
        assert results[name].count_nonzero() == padded.count_nonzero(), f"padding of {name}"
    return results


def _by_layer(results):
    groups = defaultdict(list)
    for name, tensor in sorted(results.items()):
        layer = re.match(r"gradient of (encoder\.\w+\.\d+|head\.\w+)?", name)
        groups[layer.group() if layer else name].append(tensor.flatten().double().cpu())
    return {name: torch.cat(tensors) for name, tensors in groups.items()}
