"""GEN's aggregation, outᵢ = Σⱼ softmaxⱼ(t·mⱼ) mⱼ in each channel, with m = ReLU(x) + ε.

A message depends on its source alone, so in plain torch the sum is A(m·e^tm) / A(e^tm): two sparse
products. That holds while e^tm fits the float range. No shift can widen that range, since each
target needs its own, so channels beyond it take a softmax over the edges, a block at a time.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hpcgnn.kernels.fast_path import Kernel
from hpcgnn.kernels.pattern import Pattern
from hpcgnn.kernels.product import SparseMatrix

EPSILON = 1e-7
# e^50 is 5e21, which leaves fp32 and bf16 room for a hub's sum and a small gradient's quotient.
_LARGEST_EXPONENT = 50.0
_BLOCK_ELEMENTS = 1 << 22


def softmax_aggregate(
    adjacency: SparseMatrix,
    x: Tensor,
    t: Tensor | None,
    channels: int,
    log_weights: Tensor | None = None,
) -> Tensor:
    """Without `t`, it is 1. Any channels of x beyond `channels` are padding.

    Unless all values of `adjacency` are 1, they are weights whose largest in each row is 1, and
    `log_weights` has their logarithms.
    """
    return _Aggregate.apply(adjacency, x, t, channels, log_weights)


@Kernel
def aggregate(
    adjacency: SparseMatrix, x: Tensor, t: Tensor | None, channels: int, log_weights: Tensor | None
) -> tuple[Tensor, Sequence[Tensor]]:
    """The result, and what the backward pass needs besides it."""
    positive = x.relu()
    messages = positive + EPSILON
    exponents = messages if t is None else messages * t.to(x.dtype)
    magnitudes = exponents if t is None else exponents.abs()
    large = x.new_empty(0, dtype=torch.int64)
    if magnitudes.amax() > _LARGEST_EXPONENT:
        large = (magnitudes.amax(dim=0) > _LARGEST_EXPONENT).nonzero().flatten()
        exponents = exponents.index_fill(1, large, 0)
    weights = exponents.exp()
    # The floor is below any real sum. It makes a node without neighbours 0 and not 0/0.
    totals = adjacency.times(weights).clamp_min_(1e-25)
    out = adjacency.times(weights * messages).div_(totals)
    for block in _blocks(adjacency.pattern, large):
        *_, means = _over_edges(adjacency.pattern, messages[:, block], t, log_weights)
        out[:, block] = means.to(out.dtype)
    return out, (positive, messages, weights, totals, large)


@Kernel
def aggregate_backward(
    adjacency: SparseMatrix,
    grad: Tensor,
    t: Tensor | None,
    out: Tensor,
    saved: Sequence[Tensor],
    log_weights: Tensor | None,
) -> tuple[Tensor, Tensor | None]:
    """The gradients of x and t.

    With the softmax's weights α, a message gets Σᵢ αᵢⱼ gᵢ directly, and its exponent gets
    Σᵢ αᵢⱼ gᵢ (mⱼ − outᵢ).
    """
    (positive, messages, weights, totals, large), edges = saved, adjacency.pattern
    shares = grad / totals
    direct = adjacency.transposed_times(shares).mul_(weights)
    of_exponents = adjacency.transposed_times(shares.mul_(out)).mul_(weights)
    of_exponents.neg_().addcmul_(direct, messages)
    for block in _blocks(edges, large):
        on_edges, pulls, means = _over_edges(edges, messages[:, block], t, log_weights)
        pulls *= grad[:, block].index_select(0, edges.rows)
        direct[:, block] = edges.column_sums(pulls).to(grad.dtype)
        pulls *= on_edges.sub_(means.index_select(0, edges.rows))
        of_exponents[:, block] = edges.column_sums(pulls).to(grad.dtype)
    grad_t = None
    if t is not None:
        grad_t = (of_exponents * messages).sum(dtype=t.dtype).view_as(t)
        of_exponents *= t.to(grad.dtype)
    return torch.ops.aten.threshold_backward(direct.add_(of_exponents), positive, 0), grad_t


def _blocks(edges: Pattern, channels: Tensor) -> Sequence[Tensor]:
    width = max(1, _BLOCK_ELEMENTS // max(1, len(edges.columns)))
    return channels.split(width) if len(channels) else ()


def _over_edges(
    edges: Pattern, messages: Tensor, t: Tensor | None, log_weights: Tensor | None
) -> tuple[Tensor, ...]:
    """Each edge's message and weight, and each target's mean, in fp32."""
    on_edges = messages.float().index_select(0, edges.columns)
    exponents = on_edges if t is None else on_edges * t
    weights = edges.row_softmax(
        exponents if log_weights is None else exponents + log_weights[:, None]
    )
    return on_edges, weights, edges.by_row.reduce(weights * on_edges)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        adjacency: SparseMatrix,
        x: Tensor,
        t: Tensor | None,
        channels: int,
        log_weights: Tensor | None,
    ) -> Tensor:
        out, saved = aggregate(adjacency, x, t, channels, log_weights)
        ctx.adjacency, ctx.log_weights = adjacency, log_weights
        ctx.save_for_backward(t, out, *saved)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        t, out, *saved = ctx.saved_tensors
        grads = aggregate_backward(ctx.adjacency, grad, t, out, saved, ctx.log_weights)
        return None, *grads, None, None
