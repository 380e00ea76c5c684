"""ReLU(batch norm(x)), in training with the statistics of all workers' rows.

torch's SyncBatchNorm takes GPUs only.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from hpcgnn.kernels.fast_path import Kernel
from hpcgnn.kernels.partition import Partition


class Moments(NamedTuple):
    mean: Tensor
    variance: Tensor


def batch_norm_relu(partition: Partition, norm: nn.BatchNorm1d, x: Tensor) -> Tensor:
    mean, variance, batches = norm.buffers()
    moments = running = Moments(mean, variance)
    if norm.training:
        with torch.no_grad():
            moments = _whole_moments(partition, x, running, norm.momentum or 0)
            batches += 1
    return _Normalise.apply(x, norm.weight, norm.bias, moments, norm, partition)


@Kernel
def measure(x: Tensor, running: Moments, momentum: float) -> Moments:
    """The moments of x's columns, towards which the running ones move."""
    return Moments(*torch.batch_norm_update_stats(x, *running, momentum))


@Kernel
def normalise(
    x: Tensor, moments: Moments, weight: Tensor, bias: Tensor, eps: float, relu: bool
) -> Tensor:
    out = batch_norm(x, *moments, weight, bias, eps=eps)
    return out.relu_() if relu else out


@Kernel
def normalise_backward(
    grad: Tensor, out: Tensor, x: Tensor, moments: Moments, weight: Tensor, eps: float, own: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of x, the weight and the bias. `own` says that the moments are those of x."""
    grad, scale = torch.ops.aten.threshold_backward(grad, out, 0), (moments.variance + eps).rsqrt()
    return torch.ops.aten.native_batch_norm_backward(
        grad.contiguous(), x, weight, *moments, moments.mean, scale, own, eps, [True] * 3
    )


def _whole_moments(partition: Partition, x: Tensor, running: Moments, momentum: float) -> Moments:
    if partition.group.size == 1:
        return measure(x, running, momentum)
    nodes = partition.whole_size
    local = measure(x, Moments(*map(torch.clone, running)), 0.0)
    mean, variance = (moment.double() for moment in local)
    weighted = torch.stack([mean, variance + mean**2]) * (len(x) / nodes)
    mean, mean_square = partition.group.sum_(weighted)
    moments = Moments(mean.float(), (mean_square - mean**2).clamp_min(0).float())
    running.mean.lerp_(moments.mean, momentum)
    running.variance.lerp_(moments.variance * (nodes / (nodes - 1)), momentum)
    return moments


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        moments: Moments,
        norm: nn.BatchNorm1d,
        partition: Partition,
    ) -> Tensor:
        out = normalise(x, moments, weight, bias, norm.eps, True)
        ctx.eps, ctx.is_training, ctx.partition = norm.eps, norm.training, partition
        ctx.save_for_backward(out, x, weight, *moments)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out, x, weight, mean, variance = ctx.saved_tensors
        moments, group = Moments(mean, variance), ctx.partition.group
        is_own = ctx.is_training and group.size == 1
        grad_x, *others = normalise_backward(grad, out, x, moments, weight, ctx.eps, is_own)
        if ctx.is_training and not is_own:
            # That was the gradient at fixed moments. All workers' rows also pull through them.
            scale = weight * (variance + ctx.eps).rsqrt() / ctx.partition.whole_size
            slope, offset = group.sum_(torch.stack(others)) * scale
            grad_x -= normalise(x, moments, slope, offset, ctx.eps, False)
        return grad_x, *others, None, None, None
