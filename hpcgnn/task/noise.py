"""Feature and label noise. A seed draws the same noise at every level, so levels are paired."""

from typing import Literal

import numpy as np

from hpcgnn.data.graph import FeatureMatrix, as_dense
from hpcgnn.data.rows import among, row_blocks, take_rows
from hpcgnn.task.streams import Stream


def add_feature_noise(
    features: FeatureMatrix, level: float, seed: int, nodes: np.ndarray | None = None
) -> FeatureMatrix:
    """X + level·N(0, I), for all nodes or some sorted ones. A node's noise is the same in both."""
    rows = features if nodes is None else take_rows(features, nodes)
    if level == 0:
        return rows
    generator, noisy = Stream.FEATURE_NOISE.generator(seed), np.empty(rows.shape, np.float32)
    nodes, width = np.arange(len(noisy)) if nodes is None else nodes, rows.shape[1]
    for block in row_blocks(np.broadcast_to(0, features.shape)):
        noise = generator.standard_normal((block.stop - block.start, width), dtype=np.float32)
        places = among(nodes, block)
        noisy[places] = noise[nodes[places] - block.start] * level + as_dense(rows[places])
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
