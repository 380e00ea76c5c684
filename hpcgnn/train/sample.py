"""What the report's pictures need of a trained model, in a few hundred kilobytes."""

import numpy as np
import torch
from torch import Tensor

from hpcgnn.data.graph import UNLABELLED, Graph
from hpcgnn.data.streams import Stream

_NODES, _TEST_NODES = 1500, 100
_DIMENSIONS = 50


def sample_embeddings(
    embeddings: Tensor, predictions: np.ndarray, graph: Graph, test: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Some labelled nodes' embeddings, reduced as t-SNE wants them, and some test nodes' hits."""
    generator = Stream.SAMPLE.generator(seed)
    nodes = np.sort(generator.permutation(np.flatnonzero(graph.labels != UNLABELLED))[:_NODES])
    tested = generator.permutation(test)[:_TEST_NODES]
    rows = embeddings[torch.from_numpy(nodes)].float().cpu().nan_to_num()
    rows = (rows - rows.mean(dim=0)) / rows.abs().max().clamp_min(1e-30)
    if min(rows.shape) > _DIMENSIONS:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(Stream.SAMPLE.key(seed))
            rows = rows @ torch.svd_lowrank(rows, q=_DIMENSIONS)[2]
    return {
        "embeddings": rows.half().numpy(),
        "nodes": nodes,
        "labels": graph.labels[nodes],
        "class_names": np.array(graph.class_names),
        "test_hits": predictions[tested] == graph.labels[tested],
    }
