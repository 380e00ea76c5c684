"""A dataset as PyG's layers take it."""

from typing import TYPE_CHECKING

import numpy as np

from hpcgnn.api.datasets import fetch_datasets
from hpcgnn.data.cache import DataCache
from hpcgnn.data.graph import as_dense
from hpcgnn.task.scaling import Scaling, scale_features
from hpcgnn.train.settings import checked_setting

if TYPE_CHECKING:
    from torch_geometric.data import Data


def to_pyg(dataset: str, *, feature_scaling: Scaling = "none") -> Data:
    """The `x`, `edge_index` and `y` that a model with this scaling saw. -1 means no label."""
    import torch
    from torch_geometric.data import Data

    graph = DataCache.default().load(*fetch_datasets([dataset]))
    features = scale_features(graph.features, checked_setting("feature_scaling", feature_scaling))
    targets, sources = graph.adjacency.tocoo().coords
    return Data(
        x=torch.from_numpy(as_dense(features)),
        edge_index=torch.from_numpy(np.stack([sources, targets])).long(),
        y=torch.from_numpy(graph.labels),
    )
