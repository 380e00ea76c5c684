"""GAT's aggregation, outᵢ = Σⱼ softmaxⱼ(LeakyReLU(sourceⱼ + targetᵢ)) hⱼ, with a number an edge."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from hpcgnn.kernels.fast_path import Kernel
from hpcgnn.kernels.pattern import Pattern
from hpcgnn.kernels.product import SparseMatrix

NEGATIVE_SLOPE = 0.2


def attend(
    edges: Pattern, h: Tensor, source: Tensor, target: Tensor, log_weights: Tensor | None = None
) -> Tensor:
    """`h` and `source` have a row for each column of `edges`, and `target` one for each row.

    `log_weights` are added to the exponents, so an edge counts as many times as its weight says.
    """
    return _Attend.apply(edges, h, source.contiguous(), target.contiguous(), log_weights)


@Kernel
def edge_softmax(
    edges: Pattern, source: Tensor, target: Tensor, log_weights: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Each edge's weight, and its score before the LeakyReLU."""
    scores = target.index_select(0, edges.rows).add_(source.index_select(0, edges.columns))
    exponents = leaky_relu(scores, NEGATIVE_SLOPE)
    if log_weights is not None:
        exponents += log_weights
    return edges.row_softmax(exponents), scores


@Kernel
def edge_products(edges: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """The entries of left · rightᵀ that lie on the edges, in fp32."""
    zeros = left.new_zeros(len(edges.columns), dtype=torch.float32)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # CSR is "in beta"
        mask = torch.sparse_csr_tensor(
            edges.by_row.offsets, edges.columns, zeros, edges.shape, check_invariants=False
        )
    return torch.sparse.sampled_addmm(mask, left.float(), right.float().t()).values()


@Kernel
def edge_softmax_backward(
    edges: Pattern, grad: Tensor, weights: Tensor, scores: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of source and target, from that of the weights."""
    means = edges.by_row.reduce(grad * weights).index_select(0, edges.rows)
    grad = torch.ops.aten.leaky_relu_backward(
        (grad - means).mul_(weights), scores, NEGATIVE_SLOPE, False
    )
    return edges.column_sums(grad), edges.by_row.reduce(grad)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        edges: Pattern,
        h: Tensor,
        source: Tensor,
        target: Tensor,
        log_weights: Tensor | None,
    ) -> Tensor:
        weights, scores = edge_softmax(edges, source, target, log_weights)
        ctx.edges = edges
        ctx.save_for_backward(h, weights, scores)
        return SparseMatrix(edges, weights).times(h)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        edges, (h, weights, scores) = ctx.edges, ctx.saved_tensors
        of_ends = edge_softmax_backward(edges, edge_products(edges, grad, h), weights, scores)
        needs_h = ctx.needs_input_grad[1]
        grad_h = SparseMatrix(edges, weights).transposed_times(grad) if needs_h else None
        return None, grad_h, *of_ends, None
