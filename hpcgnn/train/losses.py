"""Losses, each with the way in which it turns logits into probabilities."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from hpcgnn.data.rows import row_blocks
from hpcgnn.errors import HpcgnnError
from hpcgnn.kernels.cross_entropy import cross_entropy
from hpcgnn.kernels.padding import resized
from hpcgnn.train.components import lookup_component
from hpcgnn.train.settings import Settings


class Loss(NamedTuple):
    assess: Callable[[Tensor, Tensor, Tensor, int, bool], tuple[Tensor, Tensor | None]]
    """It takes and gives what `cross_entropy` does."""
    log_scores: Callable[[Tensor], Tensor]
    can_replay: bool = True
    """A user's code may read from the device, or change from one call to the next."""

    def probabilities(self, logits: Tensor) -> Tensor:
        """In float64, where confident nodes do not tie at 1."""
        return self.log_scores(logits.double()).softmax(dim=1)

    def probabilities_of_all(self, logits: Tensor) -> np.ndarray:
        """The same for a whole graph, a block at a time, so that there is one array of its size."""
        probabilities = np.empty(logits.shape)
        for block in row_blocks(probabilities):
            probabilities[block] = self.probabilities(logits[block]).numpy()
        return probabilities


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
"""The cross-entropy of each way in which a model's logits are read."""


def make_loss(output: str, settings: Settings, device: torch.device) -> Loss:
    """The run's loss, for a model whose record names `output` among `LOSSES`."""
    own, record = LOSSES[output], lookup_component("loss", settings.loss)
    if record.target is None:
        return own
    criterion = record.make(settings.loss_args)
    if isinstance(criterion, nn.Module):
        criterion.to(device)
    assess = partial(_by_autograd, criterion, own.log_scores)
    return Loss(assess, own.log_scores, can_replay=not record.is_plug_in)


def _by_autograd(
    criterion: Callable[[Tensor, Tensor], Tensor],
    log_scores: Callable[[Tensor], Tensor],
    padded: Tensor,
    labels: Tensor,
    shares: Tensor,
    classes: int,
    with_gradient: bool,
) -> tuple[Tensor, Tensor | None]:
    """A criterion may also give the mean over the nodes, as torch's own do by default."""
    with torch.set_grad_enabled(with_gradient):
        padded = padded.detach().requires_grad_(with_gradient)
        logits = padded[:, :classes].float()
        losses = criterion(log_scores(logits), labels)
        if not isinstance(losses, Tensor) or losses.shape not in ((), labels.shape):
            given = list(losses.shape) if isinstance(losses, Tensor) else type(losses).__name__
            raise HpcgnnError(f"A loss must give a tensor with a number a node, not {given}.")
        losses = losses * shares
        total = losses.sum()
    terms = torch.stack([losses.detach().float(), logits.argmax(dim=1) == labels]).double()
    if not with_gradient:
        return terms, None
    return terms, torch.autograd.grad(total, padded)[0]
