"""Softmax cross-entropy with its gradient and the right answers, in one pass over the logits."""

import torch
from torch import Tensor

from hpcgnn.kernels.fast_path import Kernel


@Kernel
def cross_entropy(
    logits: Tensor, labels: Tensor, shares: Tensor, classes: int, with_gradient: bool
) -> tuple[Tensor, Tensor | None]:
    """[2, nodes] in float64: each node's loss times its share, and 1 if its label ranks first.

    The gradient is that of the first row's sum.
    """
    # With nodes along the last axis, a softmax over few classes is vectorised.
    by_class = logits.t().to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    by_class = by_class.log_softmax(dim=0)
    losses = by_class.gather(0, labels[None])[0].neg_().mul_(shares)
    terms = torch.stack([losses, logits.argmax(dim=1) == labels]).double()
    if not with_gradient:
        return terms, None
    gradient = by_class.exp_().mul_(shares).scatter_add_(0, labels[None], -shares[None])
    return terms, gradient.t().to(logits.dtype).contiguous()
