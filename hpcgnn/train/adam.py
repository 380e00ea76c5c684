"""torch's fused Adam kernel, without `torch.optim`, which takes a second to load its compiler."""

import torch
from torch import Tensor, nn

from hpcgnn.kernels.process_group import ProcessGroup

_MOMENTS = ("exp_avg", "exp_avg_sq")


class Adam:
    def __init__(
        self, model: nn.Module, group: ProcessGroup, *, lr: float, weight_decay: float
    ) -> None:
        self._parameters, self._group = dict(model.named_parameters()), group
        self._lr, self._weight_decay = lr, weight_decay
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"{name}/step"] = torch.zeros((), device=parameter.device)
            self.state |= {f"{name}/{key}": torch.zeros_like(parameter) for key in _MOMENTS}

    @torch.no_grad()
    def step(self) -> None:
        """Take a step along the sum of the workers' gradients, and clear them."""
        gradients = {name: p.grad for name, p in self._parameters.items() if p.grad is not None}
        if self._group.size > 1:
            _sum_across(self._group, list(gradients.values()))
        parameters: list[Tensor] = [self._parameters[name] for name in gradients]
        steps, means, squares = (
            [self.state[f"{name}/{key}"] for name in gradients] for key in ("step", *_MOMENTS)
        )
        torch._foreach_add_(steps, 1)
        torch._fused_adam_(
            *(parameters, list(gradients.values()), means, squares, [], steps),
            lr=self._lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        for parameter in parameters:
            parameter.grad = None


def _sum_across(group: ProcessGroup, tensors: list[Tensor]) -> None:
    """As one message. Each tensor is taken in the order of its memory, whatever its strides."""
    flat = [tensor.as_strided([tensor.numel()], [1]) for tensor in tensors]
    sums = group.sum_(torch.cat(flat)).split([len(part) for part in flat])
    for part, total in zip(flat, sums, strict=True):
        part.copy_(total)
