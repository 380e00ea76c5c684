"""GEN's aggregation, outᵢ = Σⱼ softmaxⱼ(t·mⱼ) mⱼ in each channel, without messages on edges.

A message depends on its source alone, so the sum is A(m·e^tm) / A(e^tm): two sparse products.
That holds while e^tm fits the float range. No shift can widen that range, since each target needs
its own, so channels beyond it take a softmax over the edges, a bounded block at a time.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from hpcgnn.kernels.sparse import Pattern, SparseMatrix

# e^50 is 5e21, which leaves fp32 and bf16 room for a hub's sum and a small gradient's quotient.
_LARGEST_EXPONENT = 50.0
_BLOCK_ELEMENTS = 1 << 22


def softmax_aggregate(adjacency: SparseMatrix, messages: Tensor, t: Tensor | None) -> Tensor:
    """Aggregate [sources, channels] messages, none negative. Without `t`, it is 1."""
    exponents = messages if t is None else messages * t.to(messages.dtype)
    magnitudes = (exponents if t is None else exponents.abs()).detach()
    if not magnitudes.amax() > _LARGEST_EXPONENT:
        return _Factorised.apply(adjacency, messages, None if t is None else exponents)
    is_large = magnitudes.amax(dim=0) > _LARGEST_EXPONENT
    out = _Factorised.apply(adjacency, messages, exponents.masked_fill(is_large, 0))
    large = is_large.nonzero().flatten()
    width = max(1, _BLOCK_ELEMENTS // max(1, len(adjacency.values)))
    blocks = [
        checkpoint(_over_edges, adjacency.pattern, *block, use_reentrant=False)
        for block in zip(
            messages[:, large].split(width, 1), exponents[:, large].split(width, 1), strict=True
        )
    ]
    return out.index_copy(1, large, torch.cat(blocks, dim=1))


def _over_edges(pattern: Pattern, messages: Tensor, exponents: Tensor) -> Tensor:
    dtype = torch.promote_types(messages.dtype, torch.float32)
    weights = pattern.row_softmax(exponents.to(dtype).index_select(0, pattern.columns))
    weighted = weights * messages.to(dtype).index_select(0, pattern.columns)
    return pattern.row_sums(weighted).to(messages.dtype)


class _Factorised(torch.autograd.Function):
    """A(m·eˢ) / A(eˢ). Without exponents s, they are the messages m themselves."""

    @staticmethod
    def forward(
        ctx: Any, adjacency: SparseMatrix, messages: Tensor, exponents: Tensor | None
    ) -> Tensor:
        weights = (messages if exponents is None else exponents).exp()
        # The floor is below any real sum. It makes a node without neighbours 0 and not 0/0.
        totals = adjacency.times(weights).clamp_min_(1e-25)
        out = adjacency.times(weights * messages).div_(totals)
        ctx.adjacency, ctx.has_exponents = adjacency, exponents is not None
        ctx.save_for_backward(messages, weights, totals, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor | None]:
        messages, weights, totals, out = ctx.saved_tensors
        shares = grad / totals
        grad_messages = ctx.adjacency.transposed_times(shares).mul_(weights)
        pull_of_means = ctx.adjacency.transposed_times(shares.mul_(out)).mul_(weights)
        grad_exponents = pull_of_means.neg_().addcmul_(grad_messages, messages)
        if ctx.has_exponents:
            return None, grad_messages, grad_exponents
        return None, grad_messages.add_(grad_exponents), None
