"""How labels go wrong, estimated from the predictions of models that never saw them."""

import warnings
from typing import NamedTuple, Self

import numpy as np
import scipy

_STARTS = 10
_ROUNDS = 30
"""Each start gets so many, and the likeliest gets as many again."""
_MOST_NODES = 20_000
_FIRST_RATE = 0.2
_PRIOR_LABELS = 2
"""How many labels of uniform noise each cell of the transition matrix starts with, on average."""
_SLOPES = (0.05, 50)
_LEAST_PROBABILITY = 1e-6
_LEAST_KAPPA = 0.2


class NoiseModel(NamedTuple):
    """P(label j | node) = Σₖ qₖ T[k, j], where q = softmax(slope · T log p + biases).

    p is a model's prediction and q the belief about the true class. A model that learned from noisy
    labels predicts about T[k] for a node of class k, and (T log p)ₖ says how well p fits that.
    """

    transition: np.ndarray
    """T[k, j], the probability that a node of class k is labelled j."""
    slope: float
    biases: np.ndarray
    rate: float
    """The share of the labels that are wrong."""

    @classmethod
    def fit(cls, probabilities: np.ndarray, labels: np.ndarray) -> Self:
        """By expectation maximisation, assuming that each class's commonest label is its own.

        Heavy noise between pairs of classes gives the likelihood several peaks, so it starts from
        uniform noise and from several clusterings of the predictions.
        """
        step, classes = -(-len(labels) // _MOST_NODES), probabilities.shape[1]
        probabilities, labels = probabilities[::step], labels[::step]
        logs, generator = _centred_logs(probabilities), np.random.default_rng(0)
        starts = [_uniform_noise(_FIRST_RATE, classes)]
        starts += [_noise_of_clusters(probabilities, labels, generator) for _ in range(_STARTS - 1)]
        models = [
            cls(start, 1.0, np.zeros(classes), _FIRST_RATE)._improved(logs, labels)
            for start in {start.tobytes(): start for start in starts}.values()
        ]
        return max(models, key=lambda m: m._log_likelihood(logs, labels))._improved(logs, labels)

    @property
    def commonest_confusion(self) -> float:
        """How often a class gets its commonest wrong label, on average over the classes."""
        wrong = np.where(np.eye(len(self.transition)), 0, self.transition)
        return float(wrong.max(axis=1).mean())

    def is_credible(self, probabilities: np.ndarray, labels: np.ndarray) -> bool:
        """A model that can hardly predict the labels makes its own mistakes look like noise."""
        guesses, classes = probabilities.argmax(axis=1), probabilities.shape[1]
        shares = [np.bincount(own, minlength=classes) / len(labels) for own in (guesses, labels)]
        chance = shares[0] @ shares[1]
        is_skilled = np.mean(guesses == labels) - chance > _LEAST_KAPPA * (1 - chance)
        return bool(is_skilled and self.rate < 0.5)

    def beliefs(self, probabilities: np.ndarray) -> np.ndarray:
        """[nodes, classes], the probabilities of the true classes before any label is seen."""
        return self._beliefs(self.transition @ _centred_logs(probabilities)).T

    def posterior(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The same, given each node's label as well."""
        return _normalised(self.beliefs(probabilities).T * self.transition[:, labels]).T

    def _beliefs(self, fits: np.ndarray) -> np.ndarray:
        logits = self.slope * fits + self.biases[:, None]
        return _normalised(np.exp(logits - logits.max(axis=0)))

    def _log_likelihood(self, logs: np.ndarray, labels: np.ndarray) -> float:
        joint = self._beliefs(self.transition @ logs) * self.transition[:, labels]
        return float(np.log(joint.sum(axis=0)).sum())

    def _improved(self, logs: np.ndarray, labels: np.ndarray) -> Self:
        model = self
        for _ in range(_ROUNDS):
            model = model._step(logs, labels)
        return model

    def _step(self, logs: np.ndarray, labels: np.ndarray) -> Self:
        """The counts give the matrix, and the slope and the biases take a damped Newton step."""
        classes, fits = len(logs), self.transition @ logs
        beliefs = self._beliefs(fits)
        posterior = _normalised(beliefs * self.transition[:, labels])
        surprise, weighted = posterior - beliefs, beliefs * fits
        variance = (weighted * fits).sum() - np.square(weighted.sum(axis=0)).sum()
        step = np.clip((surprise * fits).sum() / (variance + 1e-9), -self.slope / 2, self.slope)
        # The biases have a standard normal prior.
        shifts = (surprise.sum(axis=1) - self.biases) / ((beliefs * (1 - beliefs)).sum(axis=1) + 1)
        counts = np.stack([np.bincount(labels, shares, classes) for shares in posterior])
        # The classes could trade names, and explain the labels just as well.
        named = scipy.optimize.linear_sum_assignment(counts.T, maximize=True)[1]
        counts, biases = counts[named], (self.biases + 0.7 * shifts)[named]
        rate = float(np.clip(1 - np.trace(counts) / len(labels), 1e-9, 1 - 1 / classes))
        counts += _PRIOR_LABELS * classes * _uniform_noise(rate, classes)
        # Nor may two of them share a commonest label.
        counts = np.minimum(counts, np.diag(counts)[:, None])
        return self._replace(
            transition=_normalised(counts.T).T,
            slope=float(np.clip(self.slope + step, *_SLOPES)),
            biases=biases,
            rate=rate,
        )


def _noise_of_clusters(
    probabilities: np.ndarray, labels: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """The transition matrix if each cluster of k-means were the class that its labels suggest."""
    classes = probabilities.shape[1]
    # scipy warns of an empty cluster and of equal points, which only make for a poor start.
    with warnings.catch_warnings(action="ignore"):
        _, clusters = scipy.cluster.vq.kmeans2(
            np.sqrt(probabilities), classes, minit="++", rng=generator
        )
    counts = np.ones((classes, classes))
    np.add.at(counts, (labels, clusters), 1)
    shares = _normalised(counts)
    return shares.T[scipy.optimize.linear_sum_assignment(shares, maximize=True)[1]]


def _centred_logs(probabilities: np.ndarray) -> np.ndarray:
    """[classes, nodes]: with nodes along the last axis, sums over few classes are vectorised."""
    logs = np.log(probabilities.T.astype(np.float64, order="C").clip(min=_LEAST_PROBABILITY))
    return logs - logs.mean(axis=0)


def _normalised(columns: np.ndarray) -> np.ndarray:
    return columns / columns.sum(axis=0)


def _uniform_noise(rate: float, classes: int) -> np.ndarray:
    return np.where(np.eye(classes), 1 - rate, rate / (classes - 1))
