import numpy as np
import pytest
from scipy.special import softmax

from hpcgnn.task.noise_model import NoiseModel

CLASSES, NODES = 4, 2000


def predictions_and_labels(transition, seed, signal=4):
    """A model that has learned the noise as well as the classes, and errs on its own too."""
    generator = np.random.default_rng(seed)
    truth = generator.integers(CLASSES, size=NODES)
    labels = generator.multinomial(1, transition[truth]).argmax(axis=1)
    beliefs = softmax(signal * np.eye(CLASSES)[truth] + generator.normal(size=(NODES, CLASSES)), 1)
    logs = np.log(beliefs @ transition) + generator.normal(scale=0.3, size=(NODES, CLASSES))
    return softmax(logs, axis=1), labels, truth


def uniform(rate):
    return np.where(np.eye(CLASSES), 1 - rate, rate / (CLASSES - 1))


def pair(rate):
    return (1 - rate) * np.eye(CLASSES) + rate * np.roll(np.eye(CLASSES), 1, axis=1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("transition", [uniform(0), uniform(0.2), pair(0.2), pair(0.4)])
def test_the_noise_is_recovered_and_the_classes_keep_their_names(transition, seed):
    probabilities, labels, truth = predictions_and_labels(transition, seed)
    noise = NoiseModel.fit(probabilities, labels)
    assert noise.is_credible(probabilities, labels)
    assert noise.rate == pytest.approx(1 - transition[0, 0], abs=0.06)
    assert np.mean(noise.posterior(probabilities, labels).argmax(axis=1) == truth) > 0.9


def test_an_estimate_from_blind_predictions_is_not_credible():
    probabilities, labels, _ = predictions_and_labels(uniform(0), 0, signal=0.3)
    assert not NoiseModel.fit(probabilities, labels).is_credible(probabilities, labels)
