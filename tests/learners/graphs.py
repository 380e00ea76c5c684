"""Generated graphs whose labels follow a known rule."""

from dataclasses import replace

import numpy as np

from hpcgnn.data.graph import Graph


def rare_class_graph(nodes=1500, seed=0):
    """About 6% of the nodes are of class 0, by a logistic rule on two features."""
    generator = np.random.default_rng(seed)
    features = generator.standard_normal((nodes, 4))
    is_rare = 2 * features[:, 0] + features[:, 1] + generator.logistic(size=nodes) > 4.4
    return Graph.build(
        edge_index=generator.integers(nodes, size=(2, 3 * nodes)),
        features=features,
        labels=(~is_rare).astype(int),
        class_names=["fraud", "ok"],
    )


def with_scrambled_labels(graph, nodes):
    labels = graph.labels.copy()
    labels[nodes] = np.random.default_rng(0).integers(len(graph.class_names), size=len(nodes))
    return replace(graph, labels=labels)
