"""The other workers' nodes that send edges to this worker's, and the exchange of their rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpcgnn.kernels.partition import Partition

type Arrival = Callable[[], Tensor]
"""Waits for the halo's rows, and gives them."""


class Halo:
    """All workers make theirs together, since each tells the others which rows it wants."""

    def __init__(self, partition: Partition, is_source: np.ndarray) -> None:
        """`is_source` says of each node in the graph whether it has an edge to this worker."""
        self._group = group = partition.group
        nodes = np.flatnonzero(is_source & (partition.owners != group.rank))
        self.nodes = nodes[np.argsort(partition.owners[nodes], kind="stable")]
        self._of_each = np.bincount(partition.owners[nodes], minlength=group.size).tolist()

        def swapped(sent: np.ndarray, to_each: list[int], of_each: list[int]) -> np.ndarray:
            on_device = torch.from_numpy(sent).to(group.device)
            return group.swap(on_device, to_each, of_each)().cpu().numpy()

        ones = [1] * group.size
        self._to_each = swapped(np.array(self._of_each), ones, ones).tolist()
        wanted = swapped(self.nodes, self._of_each, self._to_each)
        self._sent_rows = torch.from_numpy(partition.rows_of(wanted)).to(group.device)

    def fetch(self, x: Tensor) -> Arrival:
        """Start to exchange the rows of x."""
        sent = x.detach().index_select(0, self._sent_rows)
        return self._group.swap(sent, self._to_each, self._of_each)

    def give_back(self, of_halo: Tensor) -> Callable[[Tensor], Tensor]:
        """Start to send the halo's rows to their owners. The answer adds what comes to own rows."""
        arrival, sizes = self._group.swap(of_halo, self._of_each, self._to_each), self._to_each

        def add_to(own: Tensor) -> Tensor:
            # One worker's rows at a time, since a GPU adds to a repeated row in no fixed order.
            for rows, part in zip(
                self._sent_rows.split(sizes), arrival().split(sizes), strict=True
            ):
                own.index_add_(0, rows, part)
            return own

        return add_to

    def appended_to(self, x: Tensor, arrival: Arrival) -> Tensor:
        """The worker's rows, followed by the halo's. Gradients go back to each row's owner."""
        return _Append.apply(self, x, arrival)


class _Append(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, halo: Halo, x: Tensor, arrival: Arrival) -> Tensor:
        ctx.halo = halo
        known = x.new_empty(len(x) + len(halo.nodes), *x.shape[1:])
        known[: len(x)] = x
        known[len(x) :] = arrival()
        return known

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        own, of_halo = grad.contiguous().tensor_split([len(grad) - len(ctx.halo.nodes)])
        # In place, since only the sparse products read these rows, and their gradients are fresh.
        return None, ctx.halo.give_back(of_halo)(own), None
