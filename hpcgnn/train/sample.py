"""What the report's pictures need of a trained model, in a few hundred kilobytes."""

import numpy as np
import torch

from hpcgnn.data.graph import UNLABELLED, Graph
from hpcgnn.task.streams import Stream
from hpcgnn.task.task import Task

_NODES, _TEST_NODES = 1500, 100
_DIMENSIONS = 50


def sampled_nodes(graph: Graph, seed: int) -> np.ndarray:
    labelled = np.flatnonzero(graph.labels != UNLABELLED)
    return np.sort(Stream.SAMPLE.generator(seed).permutation(labelled)[:_NODES])


def sample_embeddings(
    embeddings: np.ndarray, graph: Graph, task: Task, predictions: np.ndarray
) -> dict[str, np.ndarray]:
    """The sampled nodes' embeddings, reduced as t-SNE wants them, and some test nodes' hits."""
    labels, nodes = graph.labels, sampled_nodes(graph, task.seed)
    tested = Stream.SAMPLE.generator(task.seed).permutation(task.split.test)[:_TEST_NODES]
    rows = torch.from_numpy(embeddings).float().nan_to_num()
    rows = (rows - rows.mean(dim=0)) / rows.abs().max().clamp_min(1e-30)
    if min(rows.shape) > _DIMENSIONS:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(Stream.SAMPLE.key(task.seed))
            rows = rows @ torch.svd_lowrank(rows, q=_DIMENSIONS)[2]
    return {
        "embeddings": rows.half().numpy(),
        "nodes": nodes,
        "labels": labels[nodes],
        "class_names": np.array(task.graph.class_names),
        "test_hits": predictions[tested] == labels[tested],
    }
