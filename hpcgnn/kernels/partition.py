"""One worker's part of a graph: the nodes that it owns, and the halo that sends edges to them."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hpcgnn.kernels.process_group import ProcessGroup


class Partition:
    def __init__(self, adjacency: sp.csr_array, owners: np.ndarray, group: ProcessGroup) -> None:
        """`owners` gives each node's worker. All workers derive the same traffic from it."""
        self.group, self.whole_size = group, len(owners)
        self.nodes = np.flatnonzero(owners == group.rank)
        if group.size == 1:
            return
        targets, sources = adjacency.tocoo().coords
        senders, receivers = owners[sources], owners[targets]
        inbound = (receivers == group.rank) & (senders != group.rank)
        outbound = (senders == group.rank) & (receivers != group.rank)
        halo, self.of_each = self._by_worker(senders[inbound], sources[inbound])
        sent, self.to_each = self._by_worker(receivers[outbound], sources[outbound])
        self.sent_rows = torch.from_numpy(self.rows_of(sent)).to(group.device)
        self._known = np.concatenate([self.nodes, halo])

    def rows_of(self, nodes: np.ndarray) -> np.ndarray:
        """The rows at which this worker holds those of `nodes` that it owns."""
        return np.searchsorted(self.nodes, nodes[np.isin(nodes, self.nodes)])

    def known_columns(self, matrix: sp.csr_array) -> sp.csr_array:
        """Rows of a whole graph's matrix, with their columns in the order of `with_halo`."""
        return matrix if self.group.size == 1 else matrix[:, self._known]

    def with_halo(self, x: Tensor) -> Tensor:
        """This worker's rows, followed by the halo's. Gradients go back to each row's owner."""
        return x if self.group.size == 1 else _Exchange.apply(self, x)

    def assemble(self, x: Tensor, nodes: np.ndarray) -> Tensor:
        """The rows of `nodes` on every worker, from `x`, which has a row for each that it owns."""
        if self.group.size == 1:
            return x
        whole = x.new_zeros(len(nodes), *x.shape[1:])
        whole[torch.from_numpy(np.flatnonzero(np.isin(nodes, self.nodes))).to(x.device)] = x
        return self.group.sum_(whole)

    def _by_worker(self, workers: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, list[int]]:
        pairs = np.unique(workers.astype(np.int64) * self.whole_size + nodes)
        workers, nodes = np.divmod(pairs, self.whole_size)
        return nodes, np.bincount(workers, minlength=self.group.size).tolist()


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, partition: Partition, x: Tensor) -> Tensor:
        ctx.partition = partition
        known = x.new_empty(len(x) + sum(partition.of_each), *x.shape[1:])
        known[: len(x)] = x
        sent = x.index_select(0, partition.sent_rows)
        partition.group.swap(sent, partition.to_each, known[len(x) :], partition.of_each)
        return known

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        partition: Partition = ctx.partition
        own, of_halo = grad.contiguous().tensor_split([len(partition.nodes)])
        returned = grad.new_empty(len(partition.sent_rows), *grad.shape[1:])
        partition.group.swap(of_halo, partition.of_each, returned, partition.to_each)
        # In place, since only the sparse products read these rows, and their gradients are fresh.
        # One worker's rows at a time, since a GPU adds to a repeated row in no fixed order.
        sizes = partition.to_each
        for rows, part in zip(partition.sent_rows.split(sizes), returned.split(sizes), strict=True):
            own.index_add_(0, rows, part)
        return None, own
