"""Batch norm in training, with the statistics of all workers' rows.

torch's SyncBatchNorm takes GPUs only.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from hpcgnn.kernels.partition import Partition


def batch_norm_across(partition: Partition, norm: nn.BatchNorm1d, x: Tensor) -> Tensor:
    if partition.group.size == 1 or not norm.training:
        return norm(x)
    with torch.no_grad():
        mean, variance = _statistics(partition, x, like=norm.weight)
        nodes, (running_mean, running_variance, batches) = partition.whole_size, norm.buffers()
        running_mean.lerp_(mean, norm.momentum or 0)
        running_variance.lerp_(variance * (nodes / (nodes - 1)), norm.momentum or 0)
        batches += 1
    return _Normalise.apply(x, norm.weight, norm.bias, mean, variance, norm.eps, partition)


def _statistics(partition: Partition, x: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    # Given running statistics, it answers in their precision and not in that of x.
    local = torch.batch_norm_update_stats(x, torch.zeros_like(like), torch.ones_like(like), 0)
    mean, variance = (moment.double() for moment in local)
    weighted = torch.stack([mean, variance + mean**2]) * (len(x) / partition.whole_size)
    mean, mean_square = partition.group.sum_(weighted)
    return mean.to(like.dtype), (mean_square - mean**2).clamp_min(0).to(like.dtype)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        variance: Tensor,
        eps: float,
        partition: Partition,
    ) -> Tensor:
        ctx.eps, ctx.partition = eps, partition
        ctx.save_for_backward(x, weight, mean, variance)
        return batch_norm(x, mean, variance, weight, bias, eps=eps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """The gradient at fixed statistics, less what all rows pull through the statistics."""
        x, weight, mean, variance = ctx.saved_tensors
        scale = (variance + ctx.eps).rsqrt()
        grad_x, grad_weight, grad_bias = torch.ops.aten.native_batch_norm_backward(
            grad.contiguous(), x, weight, mean, variance, mean, scale, False, ctx.eps, [True] * 3
        )
        sums = ctx.partition.group.sum_(torch.stack([grad_weight, grad_bias]))
        slope, offset = sums * (weight * scale / ctx.partition.whole_size)
        grad_x -= batch_norm(x, mean, variance, slope, offset, eps=ctx.eps)
        return grad_x, grad_weight, grad_bias, None, None, None, None
