"""Losses that resist wrong labels. Each gives a loss a node, as a user's own does."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hpcgnn.errors import HpcgnnError


@dataclass(frozen=True)
class SymmetricCrossEntropy:
    """Wang et al., "Symmetric Cross Entropy for Robust Learning with Noisy Labels", 2019.

    −α log p + 4β (1 − p), where p is the label's probability. The second term is the cross-entropy
    with its arguments swapped, taking log 0 as −4.
    """

    alpha: float = 0.1
    beta: float = 1.0

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        log_p = _log_probability_of(labels, logits)
        return 4 * self.beta * (1 - log_p.exp()) - self.alpha * log_p


@dataclass(frozen=True)
class GeneralisedCrossEntropy:
    """Zhang and Sabuncu, "Generalized Cross Entropy Loss for Training Deep Neural Networks with
    Noisy Labels", 2018.

    (1 − p^q) / q, which is the cross-entropy as q nears 0, and the absolute error at q = 1.
    """

    q: float = 0.7

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return (1 - (self.q * _log_probability_of(labels, logits)).exp()) / self.q


class ForwardCorrected(nn.Module):
    """Patrini et al., "Making Deep Neural Networks Robust to Label Noise: a Loss Correction
    Approach", 2017.

    −log Σₖ pₖ T[k, label], where T[k, j] is the probability that class k is labelled j.
    """

    def __init__(self, transition: list[list[float]]) -> None:
        super().__init__()
        self.log_by_label = nn.Buffer(torch.tensor(transition).t().clamp(min=1e-12).log())

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        if (classes := logits.shape[1]) != len(self.log_by_label):
            raise HpcgnnError(f"loss_args.transition needs a row for each of {classes} classes.")
        return -(logits.log_softmax(dim=1) + self.log_by_label[labels]).logsumexp(dim=1)


def _log_probability_of(labels: Tensor, logits: Tensor) -> Tensor:
    return logits.log_softmax(dim=1).gather(1, labels[:, None])[:, 0]
