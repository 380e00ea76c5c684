"""Losses, each with the way in which it turns logits into probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from hpcgnn.kernels.cross_entropy import cross_entropy
from hpcgnn.kernels.padding import resized


class Loss(NamedTuple):
    assess: Callable[[Tensor, Tensor, Tensor, int, bool], tuple[Tensor, Tensor | None]]
    """It takes and gives what `cross_entropy` does."""
    log_scores: Callable[[Tensor], Tensor]

    def probabilities(self, logits: Tensor) -> Tensor:
        """In float64, where confident nodes do not tie at 1."""
        return self.log_scores(logits.double()).softmax(dim=1)


def _sigmoid_cross_entropy(
    padded: Tensor, labels: Tensor, shares: Tensor, classes: int, with_gradient: bool
) -> tuple[Tensor, Tensor | None]:
    """The mean over the classes, each of which is a yes or no of its own."""
    logits = padded[:, :classes]
    by_class = logits.t().contiguous().float()  # which vectorises the mean over few classes
    targets = (labels == torch.arange(classes, device=labels.device)[:, None]).float()
    losses = binary_cross_entropy_with_logits(by_class, targets, reduction="none").sum(dim=0)
    shares = shares / classes
    terms = torch.stack([losses.mul_(shares), logits.argmax(dim=1) == labels]).double()
    if not with_gradient:
        return terms, None
    gradient = by_class.sigmoid().sub_(targets).mul_(shares).t()
    return terms, resized(gradient, padded.shape[1]).to(padded.dtype).contiguous()


LOSSES = {
    "softmax": Loss(cross_entropy, lambda logits: logits),
    "sigmoid": Loss(_sigmoid_cross_entropy, logsigmoid),
}
