"""Starting a backward pass from gradients that are already known.

Given such gradients, `torch.autograd.backward` imports SymPy to compare their shapes, which costs
each process more than half a second. It does not do so for a scalar.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def scalar_with(gradients: Sequence[Tensor | None], *, of: Sequence[Tensor]) -> Tensor:
    """A scalar that has these gradients with respect to those tensors, and no meaningful value."""
    return _KnownGradients.apply(tuple(gradients), *of)


class _KnownGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradients: tuple[Tensor | None, ...], *outputs: Tensor) -> Tensor:
        ctx.save_for_backward(*gradients)
        return outputs[0].new_empty(())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.saved_tensors
