"""A dataset as PyG's layers take it."""

from typing import TYPE_CHECKING

from hpcgnn.api.datasets import fetch_datasets
from hpcgnn.data.cache import DataCache
from hpcgnn.data.graph import as_dense
from hpcgnn.task.scaling import Scaling, scale_features
from hpcgnn.train.settings import checked_setting

if TYPE_CHECKING:
    from torch_geometric.data import Data


def to_pyg(dataset: str, *, feature_scaling: Scaling = "none") -> Data:
    """The `x`, `edge_index` and `y` that a model with this scaling saw. -1 means no label.

    It has `edge_weight` and `edge_type` too if the graph does.
    """
    import torch
    from torch_geometric.data import Data

    graph = DataCache.default().load(*fetch_datasets([dataset]))
    features = scale_features(graph.features, checked_setting("feature_scaling", feature_scaling))
    # Large arrays are read-only views of the cache, so they are copied.
    return Data(
        x=torch.tensor(as_dense(features)),
        edge_index=torch.from_numpy(graph.edge_index),
        y=torch.tensor(graph.labels),
        edge_weight=None if graph.edge_weight is None else torch.tensor(graph.edge_weight),
        edge_type=None if graph.edge_type is None else torch.tensor(graph.edge_type).long(),
    )
