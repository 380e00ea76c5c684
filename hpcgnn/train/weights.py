"""A model's tensors as parts of flat vectors, so that one kernel can update or copy them all."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hpcgnn.kernels.padding import aligned
from hpcgnn.nn.linear import Linear

type Arrays = dict[str, np.ndarray]
type Flats = Mapping[torch.dtype, Tensor]


class _Slot(NamedTuple):
    dtype: torch.dtype
    start: int
    shape: tuple[int, ...]
    """As PyG has it."""
    padded: tuple[int, ...] | None
    """For the matrix of a `Linear`, its [in, out] in memory."""

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.padded or self.shape)

    def whole(self, flat: Tensor) -> Tensor:
        part = flat[self.start : self.stop]
        return part.view(self.padded).t() if self.padded else part.view(self.shape)

    def unpadded(self, flat: Tensor) -> Tensor:
        return self.whole(flat)[tuple(map(slice, self.shape))]


class Weights:
    """The master weights are fp32: first the matrices, then the other trained ones, then buffers.

    The model's own tensors become views of them. Its matrices are padded to `width`, and in bf16
    they are views of a copy, which the optimizer keeps up to date.
    """

    def __init__(self, model: nn.Module, dtype: torch.dtype, width: Callable[[int], int]) -> None:
        self.matrices = [module.weight for module in model.modules() if isinstance(module, Linear)]
        is_matrix, state = set(self.matrices), model.state_dict(keep_vars=True)
        self.others = [p for p in model.parameters() if p.requires_grad and p not in is_matrix]
        sizes: Counter[torch.dtype] = Counter()
        slots = {}
        for tensor in dict.fromkeys([*self.matrices, *self.others, *state.values()]):
            padded = tuple(map(width, tensor.shape[::-1])) if tensor in is_matrix else None
            slots[tensor] = _Slot(tensor.dtype, sizes[tensor.dtype], tensor.shape, padded)
            sizes[tensor.dtype] = slots[tensor].stop
        self._slots = {name: slots[tensor] for name, tensor in state.items()}
        self.trained = [name for name, p in model.named_parameters() if p.requires_grad]
        self.matrices_stop = max((slots[matrix].stop for matrix in self.matrices), default=0)
        self.trained_stop = max(self._slots[name].stop for name in self.trained)

        device = next(model.parameters()).device
        self.flats = {
            key: torch.zeros(aligned(n), dtype=key, device=device) for key, n in sizes.items()
        }
        for tensor, slot in slots.items():
            slot.unpadded(self.flats[slot.dtype]).copy_(tensor.detach())
        self.master = self.flats[torch.float32]
        self.working = self.master[: self.matrices_stop].to(dtype)
        for tensor, slot in slots.items():
            tensor.data = slot.whole(self.working if slot.padded else self.flats[slot.dtype])

    def named(self, flats: Flats) -> dict[str, Tensor]:
        """Views of vectors like `self.flats`, under the names and in the shapes of PyG's layers."""
        return {name: slot.unpadded(flats[slot.dtype]) for name, slot in self._slots.items()}

    def named_trained(self, flat: Tensor) -> dict[str, Tensor]:
        """The like for a vector with a number for each trained weight."""
        return {name: self._slots[name].unpadded(flat) for name in self.trained}

    def take_gradients(self) -> tuple[list[Tensor], list[Tensor]]:
        """Those of the matrices and of the others, each flattened as its weight is."""
        matrices = [_take_gradient(matrix).t().flatten() for matrix in self.matrices]
        return matrices, [_take_gradient(other).flatten() for other in self.others]

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        load_arrays(self.named(self.flats), arrays)
        self.working.copy_(self.master[: self.matrices_stop])

    @torch.no_grad()
    def assign(self, master: Tensor) -> None:
        """Take over the values of a vector like `self.master`."""
        self.master.copy_(master)
        if self.working.dtype != master.dtype:
            self.working.copy_(master[: self.matrices_stop])


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def load_arrays(tensors: Mapping[str, Tensor], arrays: Mapping[str, np.ndarray]) -> None:
    for name, tensor in tensors.items():
        tensor.copy_(torch.tensor(arrays[name]))


def _take_gradient(parameter: Tensor) -> Tensor:
    gradient, parameter.grad = parameter.grad, None
    return torch.zeros_like(parameter) if gradient is None else gradient
