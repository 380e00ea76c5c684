"""One layer's pass over the blocks of its targets, and the gradients that they send back."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from hpcgnn.kernels.blocked import blocks_of, zero_rows
from hpcgnn.kernels.divided import Arrival, DividedMatrix

type Rowwise = Callable[[Tensor], Tensor]


class BlockPass:
    """A block reads tensors that have a row for every own node, and autograd would make a gradient
    of that size for each block. Here each gets one, to which the blocks add and which `settle`
    hands on.
    """

    def __init__(self, targets: int, spare: Tensor | None = None) -> None:
        """`spare` has a row a target. A block's rows may be overwritten in its backward pass."""
        self._targets, self._spare = targets, spare
        self._anchor = torch.empty(0, requires_grad=True)
        self._values: dict[Hashable, Any] = {}
        self._gradients: dict[Tensor, Tensor] = {}
        self._of_products: dict[tuple[DividedMatrix, int], tuple[Tensor, Tensor]] = {}
        self._mapped: list[tuple[Rowwise, Tensor, Tensor]] = []

    def once[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._values:
            self._values[key] = compute()
        return self._values[key]

    def select(self, x: Tensor, rows: Tensor) -> Tensor:
        def send_back(grad: Tensor) -> None:
            self._gradient_of(x).index_add_(0, rows, grad)

        return self._tapped(x, lambda: x.index_select(0, rows), send_back)

    def product(
        self, matrix: DividedMatrix, number: int, block: slice, x: Tensor, arrival: Arrival | None
    ) -> Tensor:
        """A block's rows of S x. Their gradients wait for the others', for one product with Sᵀ."""
        key = matrix, id(x)
        if _is_recorded(x) and key not in self._of_products:
            matrix.prepare_backward()
            self._of_products[key] = x, self._rows_for_targets(x)

        def send_back(grad: Tensor) -> None:
            self._of_products[key][1][block] = grad

        return self._tapped(x, lambda: matrix.block_times(number, x, arrival), send_back)

    def mapped(self, function: Rowwise, x: Tensor) -> Tensor:
        """A function of each row on its own, whose gradient `settle` takes a block at a time."""
        with torch.no_grad():
            out = function(x).detach()
        if torch.is_grad_enabled():
            self._mapped.append((function, x, out.requires_grad_()))
        return out

    def settle(self, x: Any, rows_a_block: int, after_block: Callable[[], None]) -> Tensor | None:
        """Finish the backward pass, and give the gradient of the layer's input x, if it has one."""
        while self._of_products:
            (matrix, _), (source, grad) = self._of_products.popitem()
            matrix.transposed_times(grad, self._gradient_of(source))
            del grad
        self._spare = None
        for function, source, out in self._mapped:
            grad = self._gradients.pop(out)
            for block in blocks_of(len(source), rows_a_block):
                rows = source.detach()[block].requires_grad_(source.requires_grad)
                function(rows).backward(grad[block])
                after_block()
                if rows.grad is not None:
                    self._gradient_of(source)[block] += rows.grad
        has_gradient = isinstance(x, Tensor) and x.requires_grad
        if has_gradient:
            x.grad = self._gradients.pop(x, None)
        self._values.clear()
        if self._gradients:
            torch.autograd.backward(list(self._gradients), list(self._gradients.values()))
        return x.grad if has_gradient else None

    def _gradient_of(self, x: Tensor) -> Tensor:
        if x not in self._gradients:
            self._gradients[x] = zero_rows(len(x), x)
        return self._gradients[x]

    def _rows_for_targets(self, x: Tensor) -> Tensor:
        if (spare := self._spare) is not None and spare.shape[1] == x.shape[1]:
            self._spare = None
            return spare
        return zero_rows(self._targets, x)

    def _tapped(
        self, x: Tensor, compute: Callable[[], Tensor], send_back: Callable[[Tensor], None]
    ) -> Tensor:
        return _Tap.apply(self._anchor, compute, send_back) if _is_recorded(x) else compute()


def _is_recorded(x: Tensor) -> bool:
    return torch.is_grad_enabled() and x.requires_grad


class _Tap(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, anchor: Tensor, compute: Callable[[], Tensor], send_back: Callable[[Tensor], None]
    ) -> Tensor:
        ctx.send_back = send_back
        return compute()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, None]:
        ctx.send_back(grad)
        return None, None, None
