"""What a seed and the settings make of a graph: the split, the noise and the model's input."""

from dataclasses import dataclass

import numpy as np

from hpcgnn.data.graph import FeatureMatrix, Graph
from hpcgnn.data.noise import add_feature_noise, flip_labels
from hpcgnn.data.splits import Split, given_split, random_split
from hpcgnn.train.settings import Settings


@dataclass(frozen=True, eq=False)
class Task:
    features: FeatureMatrix
    labels: np.ndarray
    """With their noise. Test labels never have any."""
    split: Split


def make_task(graph: Graph, settings: Settings, seed: int) -> Task:
    split = (given_split if settings.split == "given" else random_split)(graph, seed)
    features = add_feature_noise(graph.features, settings.feature_noise, seed)
    if settings.feature_scaling == "max":
        features = features / (max(features.max(), -features.min()) or 1)
    labels = flip_labels(
        graph.labels,
        np.concatenate([split.train, split.val]) if settings.label_noise_on_val else split.train,
        classes=len(graph.class_names),
        probability=settings.label_noise,
        kind=settings.label_noise_kind,
        seed=seed,
    )
    return Task(features, labels, split)
