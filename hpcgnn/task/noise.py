"""Feature and label noise. A seed draws the same noise at every level, so levels are paired."""

from typing import Literal

import numpy as np

from hpcgnn.data.graph import FeatureMatrix, as_dense
from hpcgnn.task.streams import Stream


def add_feature_noise(features: FeatureMatrix, level: float, seed: int) -> FeatureMatrix:
    """X + level·N(0, I) on every node."""
    if level == 0:
        return features
    noisy = Stream.FEATURE_NOISE.generator(seed).standard_normal(features.shape, dtype=np.float32)
    noisy *= level
    noisy += as_dense(features)
    return noisy


def flip_labels(
    labels: np.ndarray,
    nodes: np.ndarray,
    *,
    classes: int,
    probability: float,
    kind: Literal["uniform", "pair"],
    seed: int,
) -> np.ndarray:
    """A copy in which each of `nodes` moves to another class (for pair noise, the next one)."""
    generator = Stream.LABEL_NOISE.generator(seed)
    flips = generator.random(len(labels)) < probability
    steps = generator.integers(1, classes, len(labels)) if kind == "uniform" else 1
    noisy = labels.copy()
    noisy[nodes] = ((labels + flips * steps) % classes)[nodes]
    return noisy
