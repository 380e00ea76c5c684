"""PyG as an expert runs it: a cached CSR adjacency or torch.compile, fused Adam and autocast.

On a GPU, it also replays its epoch as a CUDA graph.
"""

import warnings
from collections.abc import Callable
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.utils import add_self_loops

from benchmarks.stock import StockTrainer
from hpcgnn.data.graph import Graph
from hpcgnn.nn import operators
from hpcgnn.train import replay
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
            self.model.parameters(),
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            fused=True,
            capturable=device.type == "cuda",
        )
        if model == "gat":
            self.edge_index, _ = add_self_loops(self.edge_index, num_nodes=len(self.x))
            for conv in self.model.encoder.convs:
                conv.add_self_loops = False
        elif model in _FIXED_MATRICES:
            matrix = _matrix(_FIXED_MATRICES[model], graph.adjacency).tocoo()
            targets, sources = (torch.tensor(a, device=device).long() for a in matrix.coords)
            weights = torch.tensor(matrix.data).to(device, dtype)
            product = _csr_product if variant == "csr" else _scatter_product
            _use_cached(self.model.encoder.convs, product(targets, sources, weights, len(self.x)))
        forward = torch.compile(self.model) if variant == "compile" else self.model
        autocast = torch.autocast(
            device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False
        )
        self.forward = autocast(lambda *inputs: forward(*inputs).float())

    def capture(self) -> None:
        """Record the CUDA graph that `run` replays. It reads the scores only at its end."""
        with replay.on_capture_stream(self.x.device):
            for _ in range(3):
                self._scores = self.scores_of_epoch()
            (self._replay,) = replay.capture(lambda: self._scores.copy_(self.scores_of_epoch()))

    def run(self, epochs: int) -> None:
        for _ in range(epochs):
            self._replay()
        self._scores.tolist()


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
    def csr(*ends: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return torch.sparse_coo_tensor(
                torch.stack(ends), weights, (nodes, nodes)
            ).to_sparse_csr()

    matrix = csr(targets, sources)
    if matrix.is_cpu:
        # Naming the reduction selects a kernel that is faster than MKL's and takes bf16.
        return lambda x: torch.sparse.mm(matrix, x.to(matrix.dtype), "sum")
    transposed = csr(sources, targets)
    return lambda x: _CuSparseProduct.apply(matrix, transposed, x.to(matrix.dtype))


class _CuSparseProduct(torch.autograd.Function):
    """torch's own gradient would transpose the matrix in every epoch."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, transposed: Tensor, x: Tensor) -> Tensor:
        ctx.transposed = transposed
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transposed @ grad.contiguous()


def _scatter_product(
    targets: Tensor, sources: Tensor, weights: Tensor, nodes: int
) -> Callable[[Tensor], Tensor]:
    """PyG's own gather and scatter. In fp32, the compiler fuses them with nothing on the edges."""

    def product(x: Tensor) -> Tensor:
        messages = x.float().index_select(0, sources) * weights[:, None]
        places = targets[:, None].expand_as(messages)
        return messages.new_zeros(nodes, x.shape[1]).scatter_add_(0, places, messages)

    return product


def _matrix(operator: operators.Operator, adjacency: sp.csr_array) -> sp.csr_array:
    degrees = adjacency.sum(axis=1 if operator.degree == "in" else 0)
    if operator.has_loops:
        adjacency = adjacency + sp.eye_array(len(degrees), format="csr")
    left, right = (sp.diags_array(scale, format="csr") for scale in operator.scales(degrees))
    return left @ adjacency @ right
