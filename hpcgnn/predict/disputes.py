"""Given labels that are more likely wrong than right, by models that never saw them."""

from typing import NamedTuple, Self

import numpy as np

from hpcgnn.data.graph import UNLABELLED
from hpcgnn.task.noise_model import NoiseModel


class Disputes(NamedTuple):
    nodes: np.ndarray
    """The surest case first."""
    posterior: np.ndarray
    """For all nodes, the probability of each true class, given the label and the prediction."""
    rivals: np.ndarray
    """For all nodes, the likeliest class other than the label."""
    noise_rate: float | None
    """The share of all labels that seem wrong, or None if the predictions are too poor to tell."""

    @classmethod
    def find(cls, labels: np.ndarray, out_of_fold: np.ndarray) -> Self:
        nodes = np.flatnonzero(labels != UNLABELLED)
        given, posterior = labels[nodes], np.zeros_like(out_of_fold)
        evidence = out_of_fold[nodes], given
        noise = NoiseModel.fit(*evidence)
        posterior[nodes] = noise.posterior(*evidence)
        is_label = labels[:, None] == np.arange(posterior.shape[1])
        rivals = np.where(is_label, -1, posterior).argmax(axis=1)
        if not noise.is_credible(*evidence):
            return cls(nodes[:0], posterior, rivals, None)
        nodes = nodes[posterior[nodes, given] < 0.5]
        doubt = posterior[nodes, rivals[nodes]] - posterior[nodes, labels[nodes]]
        return cls(nodes[np.argsort(-doubt, kind="stable")], posterior, rivals, noise.rate)
