"""What the report's pictures need of a trained model, in a few hundred kilobytes."""

import numpy as np
import torch

from hpcgnn.data.graph import UNLABELLED
from hpcgnn.task.streams import Stream
from hpcgnn.train.trainer import Trainer

_NODES, _TEST_NODES = 1500, 100
_DIMENSIONS = 50


def sample_embeddings(
    trainer: Trainer, predictions: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Some labelled nodes' embeddings, reduced as t-SNE wants them, and some test nodes' hits."""
    generator, labels = Stream.SAMPLE.generator(seed), trainer.task.true_labels
    nodes = np.sort(generator.permutation(np.flatnonzero(labels != UNLABELLED))[:_NODES])
    tested = generator.permutation(trainer.task.split.test)[:_TEST_NODES]
    rows = trainer.embeddings(nodes).nan_to_num()
    rows = (rows - rows.mean(dim=0)) / rows.abs().max().clamp_min(1e-30)
    if min(rows.shape) > _DIMENSIONS:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(Stream.SAMPLE.key(seed))
            rows = rows @ torch.svd_lowrank(rows, q=_DIMENSIONS)[2]
    return {
        "embeddings": rows.half().numpy(),
        "nodes": nodes,
        "labels": labels[nodes],
        "class_names": np.array(trainer.task.class_names),
        "test_hits": predictions[tested] == labels[tested],
    }
