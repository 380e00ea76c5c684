"""Feature and label noise. A seed draws the same noise at every level, so levels are paired."""

from typing import Literal

import numpy as np

from hpcgnn.data.graph import FeatureMatrix, Graph, as_dense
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
    graph: Graph,
    nodes: np.ndarray,
    *,
    probability: float,
    kind: Literal["uniform", "pair", "instance"],
    seed: int,
) -> np.ndarray:
    """The labels, after each of `nodes` may have moved. The kind decides only to which class."""
    labels, classes = graph.labels, len(graph.class_names)
    generator = Stream.LABEL_NOISE.generator(seed)
    flipped = nodes[generator.random(len(labels))[nodes] < probability]
    noisy = labels.copy()
    if kind == "instance":
        noisy[flipped] = _confused_classes(graph, flipped, generator)
    else:
        steps = generator.integers(1, classes, len(labels))[flipped] if kind == "uniform" else 1
        noisy[flipped] = (labels[flipped] + steps) % classes
    return noisy


def _confused_classes(
    graph: Graph, nodes: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Another class from softmax(x W), with a Gaussian W for each class, so like nodes err alike.

    Xia et al., "Part-dependent Label Noise: Towards Instance-dependent Label Noise", 2020.
    """
    from scipy.special import softmax  # slow to import, and planning needs this module

    classes, draws = len(graph.class_names), generator.random(len(graph.labels))
    confused = np.empty_like(nodes)
    for label in range(classes):
        others, is_member = np.delete(np.arange(classes), label), graph.labels[nodes] == label
        members = nodes[is_member]
        scores = graph.features[members] @ generator.standard_normal(
            (graph.features.shape[1], classes - 1)
        )
        bounds = softmax(scores, axis=1).cumsum(axis=1)[:, :-1]
        confused[is_member] = others[(bounds <= draws[members, None]).sum(axis=1)]
    return confused
