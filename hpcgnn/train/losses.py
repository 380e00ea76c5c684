"""Losses, each with the way in which it turns logits into probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid


class Loss(NamedTuple):
    of_nodes: Callable[[Tensor, Tensor], Tensor]
    log_scores: Callable[[Tensor], Tensor]

    def probabilities(self, logits: Tensor) -> Tensor:
        """In float64, where confident nodes do not tie at 1."""
        return self.log_scores(logits.double()).softmax(dim=1)


def _softmax(logits: Tensor, labels: Tensor) -> Tensor:
    return -logits.t().contiguous().log_softmax(dim=0).gather(0, labels[None])[0]


def _sigmoid(logits: Tensor, labels: Tensor) -> Tensor:
    targets = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return binary_cross_entropy_with_logits(logits, targets.float(), reduction="none").mean(dim=1)


LOSSES = {"softmax": Loss(_softmax, lambda logits: logits), "sigmoid": Loss(_sigmoid, logsigmoid)}
