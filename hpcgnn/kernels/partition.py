"""One worker's part of a graph: the nodes that it owns."""

import numpy as np
import torch
from torch import Tensor

from hpcgnn.data.node_rows import NodeRows
from hpcgnn.kernels.process_group import ProcessGroup


class Partition:
    def __init__(self, whole_size: int, group: ProcessGroup) -> None:
        self.group, self.whole_size = group, whole_size
        self.owners = group.owners_of(whole_size)
        self.nodes = np.flatnonzero(self.owners == group.rank)

    def owns(self, nodes: np.ndarray) -> np.ndarray:
        return self.owners[nodes] == self.group.rank

    def rows_of(self, nodes: np.ndarray) -> np.ndarray:
        """The rows at which this worker holds those of `nodes` that it owns."""
        return np.searchsorted(self.nodes, nodes[self.owns(nodes)])

    def of_all(self, own: np.ndarray) -> NodeRows:
        """The rows of all nodes, left where they are. `own` has one for each of this worker's."""
        places = np.full(self.whole_size, -1)
        places[self.nodes] = np.arange(len(own))
        return NodeRows(own, places, self.group.summed)

    def assemble(self, x: Tensor, nodes: np.ndarray) -> Tensor:
        """The rows of `nodes` on every worker, from `x`, which has a row for each that it owns."""
        if self.group.size == 1:
            return x
        whole = x.new_zeros(len(nodes), *x.shape[1:])
        whole[torch.from_numpy(np.flatnonzero(self.owns(nodes))).to(x.device)] = x
        return self.group.sum_(whole)
