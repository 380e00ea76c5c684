"""PyG as an expert runs it: a cached CSR adjacency or torch.compile, fused Adam and autocast."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import add_self_loops

from benchmarks.stock import StockTrainer
from hpcgnn.data.graph import Graph
from hpcgnn.nn import operators
from hpcgnn.train.hardware import DTYPES, choose_precision
from hpcgnn.train.settings import Settings

_FIXED_MATRICES = {
    "gcn": operators.normalised_with_self,
    "sage": operators.neighbour_mean,
    "tag": operators.normalised,
    "cheb": operators.scaled_laplacian,
    "one-layer": operators.neighbours_and_self,
}


def variants(model: str) -> list[str]:
    """PyG computes the messages of GAT and GEN edge by edge, whatever form the adjacency has."""
    return ["csr", "compile"] if model in _FIXED_MATRICES else ["compile"]


class TunedTrainer(StockTrainer):
    def __init__(
        self,
        graph: Graph,
        model: str,
        settings: Settings,
        seed: int,
        device: torch.device,
        variant: str,
    ) -> None:
        super().__init__(graph, model, settings, seed, device)
        dtype = DTYPES[choose_precision(settings.precision, device)]
        self.x = self.x.to(dtype)
        self.optimizer = torch.optim.Adam(
            self.model.parameters(), lr=settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        if model == "gat":
            self.edge_index, _ = add_self_loops(self.edge_index, num_nodes=len(self.x))
            for conv in self.model.encoder.convs:
                conv.add_self_loops = False
        elif model in _FIXED_MATRICES:
            matrix = _FIXED_MATRICES[model](graph.adjacency).tocoo()
            targets, sources = (torch.tensor(a, device=device).long() for a in matrix.coords)
            weights = torch.tensor(matrix.data).to(device, dtype)
            product = _csr_product if variant == "csr" else _scatter_product
            _use_cached(self.model.encoder.convs, product(targets, sources, weights, len(self.x)))
        forward = torch.compile(self.model) if variant == "compile" else self.model
        autocast = torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
        self.forward = autocast(lambda *inputs: forward(*inputs).float())


def _use_cached(convs: torch.nn.ModuleList, product: Callable[[Tensor], Tensor]) -> None:
    """Only GCNConv can cache its normalisation, so each layer is handed the finished product."""

    def propagate(edge_index: Any, x: Any, **_: Any) -> Tensor:
        return product(x[0] if isinstance(x, tuple) else x)

    for conv in convs:
        conv.propagate, conv.normalize = propagate, False
        conv.__norm__ = lambda *_, **__: (None, None)
        if hasattr(conv, "sum"):
            conv.sum.forward = lambda x, _: product(x)


def _csr_product(
    targets: Tensor, sources: Tensor, weights: Tensor, nodes: int
) -> Callable[[Tensor], Tensor]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        entries = torch.stack([targets, sources])
        matrix = torch.sparse_coo_tensor(entries, weights, (nodes, nodes)).to_sparse_csr()
    # On the CPU, naming the reduction selects a kernel that is faster than MKL's and takes bf16.
    reduction = ["sum"] if matrix.is_cpu else []
    return lambda x: torch.sparse.mm(matrix, x.to(matrix.dtype), *reduction)


def _scatter_product(
    targets: Tensor, sources: Tensor, weights: Tensor, nodes: int
) -> Callable[[Tensor], Tensor]:
    """PyG's own gather and scatter. In fp32, the compiler fuses them with nothing on the edges."""

    def product(x: Tensor) -> Tensor:
        messages = x.float().index_select(0, sources) * weights[:, None]
        places = targets[:, None].expand_as(messages)
        return messages.new_zeros(nodes, x.shape[1]).scatter_add_(0, places, messages)

    return product
