"""What a task shows before anything is trained. Only training labels are read."""

from typing import NamedTuple, Self

import numpy as np

from hpcgnn.data.graph import UNLABELLED
from hpcgnn.data.homophily import agreement
from hpcgnn.data.info import GraphSize
from hpcgnn.task.task import Task

_MOST_NODES_READ = 20_000
_FEWEST_EDGES = 40
"""An undirected edge counts twice. With fewer, a share's standard error may pass 0.11."""


class Traits(NamedTuple):
    """Those that need a task are NaN without one."""

    nodes: int
    degree: float
    """The mean number of neighbours."""
    features: int
    density: float
    """The share of the feature values that are not zero."""
    labels: float = np.nan
    """The number of training nodes."""
    label_rate: float = np.nan
    """Their share of all nodes."""
    homophily: float = np.nan
    """1 if edges join training nodes of one class only, and 0 if no more often than by chance.
    It is NaN where too few edges join two training nodes."""

    @classmethod
    def of(cls, size: GraphSize, task: Task | None = None) -> Self:
        density = size.nonzeros / (size.nodes * size.features)
        of_size = size.nodes, size.edges / size.nodes, size.features, density
        if task is None:
            return cls(*of_size)
        labels = len(task.train.nodes)
        return cls(*of_size, labels, labels / size.nodes, _adjusted_homophily(task))


def _adjusted_homophily(task: Task) -> float:
    """Platonov et al., "Characterizing Graph Datasets for Node Classification", 2023."""
    nodes, labels = task.train
    known = np.full(len(task.graph.labels), UNLABELLED)
    known[nodes] = labels
    read = nodes[:: -(-len(nodes) // _MOST_NODES_READ)]
    edges, share, chance = agreement(task.graph.adjacency[read], known[read], known)
    return (share - chance) / (1 - chance) if edges >= _FEWEST_EDGES and chance < 1 else np.nan
