"""What a seed and the settings make of a graph: the split, the noise and the model's input."""

from dataclasses import dataclass

import numpy as np

from hpcgnn.data.graph import FeatureMatrix, Graph
from hpcgnn.plan.spec import Rerun
from hpcgnn.task.metrics import Scores, score
from hpcgnn.task.noise import add_feature_noise, flip_labels
from hpcgnn.task.scaling import scale_features
from hpcgnn.task.splits import SPLITS, Split, fold_split
from hpcgnn.train.settings import Settings


@dataclass(frozen=True, eq=False)
class Task:
    labels: np.ndarray
    """With their noise. Test labels never have any."""
    split: Split
    true_labels: np.ndarray
    class_names: tuple[str, ...]

    def scores(self, predictions: np.ndarray) -> dict[str, Scores]:
        """Of every node's predicted class, by part of the split."""
        parts = self.split._asdict().items()
        return {part: score(self.labels[nodes], predictions[nodes]) for part, nodes in parts}


def make_task(graph: Graph, settings: Settings, seed: int, rerun: Rerun | None = None) -> Task:
    if rerun is None or rerun == "split":
        split = SPLITS[settings.split](graph, seed)
    else:
        split = fold_split(graph, seed, None if rerun == "all" else rerun)
    labels = flip_labels(
        graph.labels,
        np.concatenate([split.train, split.val]) if settings.label_noise_on_val else split.train,
        classes=len(graph.class_names),
        probability=settings.label_noise,
        kind=settings.label_noise_kind,
        seed=seed,
    )
    return Task(labels, split, graph.labels, graph.class_names)


def make_features(graph: Graph, settings: Settings, seed: int) -> FeatureMatrix:
    """Noise belongs to the data and scaling to the model, so noise comes first."""
    noisy = add_feature_noise(graph.features, settings.feature_noise, seed)
    return scale_features(noisy, settings.feature_scaling)
