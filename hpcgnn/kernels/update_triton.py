"""Adam and the conditional copy in Triton.

torch's fused Adam gives a block 65,536 weights, so a model of a million leaves most of a GPU idle.
"""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from hpcgnn.kernels.update import BETA_1, BETA_2, EPS, AdamState

_BLOCK = tl.constexpr(1024)
_BETA_1, _BETA_2, _EPS = map(tl.constexpr, (BETA_1, BETA_2, EPS))
_LOG_BETA_1, _LOG_BETA_2 = (tl.constexpr(math.log(beta)) for beta in (BETA_1, BETA_2))


def adam_step(
    step: Tensor, state: AdamState, gradients: Sequence[Tensor], lr: float, weight_decay: float
) -> None:
    count = len(state.weights)
    _adam_step[_grid(count)](count, *state, torch.cat(list(gradients)), step, lr, weight_decay)


def copy_if(condition: Tensor, source: Tensor, destination: Tensor) -> None:
    _copy_if[_grid(len(source))](len(source), condition, source, destination)


def _grid(count: int) -> tuple[int]:
    return (triton.cdiv(count, _BLOCK.value),)


@triton.jit
def _places(count):
    place = tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
    return place, place < count


@triton.jit
def _one_minus_exp(x):
    """For x < 0. Near 0 it takes the series, where the difference would keep few digits."""
    return tl.where(x > -0.05, -x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4))), 1 - tl.exp(x))


@triton.jit
def _adam_step(count, weights, means, squares, low_precision, gradients, steps, lr, weight_decay):
    place, exists = _places(count)
    step, weight = tl.load(steps), tl.load(weights + place, exists, other=0.0)
    gradient = tl.load(gradients + place, exists, other=0.0).to(tl.float32) + weight_decay * weight
    mean = _BETA_1 * tl.load(means + place, exists, other=0.0) + (1 - _BETA_1) * gradient
    square = _BETA_2 * tl.load(squares + place, exists, other=0.0)
    square += (1 - _BETA_2) * gradient * gradient
    spread = tl.sqrt(square / _one_minus_exp(step * _LOG_BETA_2)) + _EPS
    weight -= lr / _one_minus_exp(step * _LOG_BETA_1) * mean / spread
    tl.store(weights + place, weight, exists)
    tl.store(means + place, mean, exists)
    tl.store(squares + place, square, exists)
    if low_precision is not None:
        tl.store(low_precision + place, weight, exists)


@triton.jit
def _copy_if(count, condition, source, destination):
    if tl.load(condition) != 0:
        place, exists = _places(count)
        tl.store(destination + place, tl.load(source + place, exists), exists)
