"""Changes to whole vectors of weights: Adam's step, and keeping the best epoch's."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hpcgnn.kernels.fast_path import Kernel

BETA_1, BETA_2, EPS = 0.9, 0.999, 1e-8


class AdamState(NamedTuple):
    """Flat vectors of one length."""

    weights: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor
    low_precision: Tensor | None
    """A copy of the weights that is kept up to date."""


@Kernel
def adam_step(
    step: Tensor, state: AdamState, gradients: Sequence[Tensor], lr: float, weight_decay: float
) -> None:
    """`gradients` are consecutive parts of the flat gradient, and `step` counts from 1."""
    sizes = [len(gradient) for gradient in gradients]
    weights, means, squares = (vector.split_with_sizes(sizes) for vector in state[:3])
    # `torch.optim` would take a second to load its compiler.
    torch._fused_adam_(
        *(weights, [part.float() for part in gradients], means, squares, [], [step] * len(sizes)),
        lr=lr,
        beta1=BETA_1,
        beta2=BETA_2,
        weight_decay=weight_decay,
        eps=EPS,
        amsgrad=False,
        maximize=False,
    )
    if state.low_precision is not None:
        state.low_precision.copy_(state.weights)


@Kernel
def copy_if(condition: Tensor, source: Tensor, destination: Tensor) -> None:
    """For flat vectors, if the one number in `condition` is not zero."""
    if condition:
        destination.copy_(source)
