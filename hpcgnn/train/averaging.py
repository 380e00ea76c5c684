"""A moving average of a model's weights, which varies less from epoch to epoch than they do."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from hpcgnn.train.weights import Weights


class WeightAverage:
    """Of all fp32 tensors, so a batch norm's statistics are averaged with the weights."""

    def __init__(self, weights: Weights, decay: float) -> None:
        self._weights, self._decay = weights, decay
        self._average, self._aside = weights.master.clone(), weights.master.clone()
        self._total = weights.master.new_zeros(())

    @property
    def state(self) -> dict[str, Tensor]:
        named = self._weights.named(self._weights.flats | {torch.float32: self._average})
        return {"total": self._total} | {f"of/{name}": tensor for name, tensor in named.items()}

    @torch.no_grad()
    def update(self) -> None:
        """Each epoch counts `decay` times as much as the next. The random start has no share."""
        self._total.mul_(self._decay).add_(1)
        self._average.lerp_(self._weights.master, self._total.reciprocal())

    def apply(self) -> None:
        """Give the model the averaged weights."""
        self._weights.assign(self._average)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """The model has the averaged weights meanwhile."""
        self._aside.copy_(self._weights.master)
        self.apply()
        yield
        self._weights.assign(self._aside)
