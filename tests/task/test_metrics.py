import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from hpcgnn.task.metrics import METRICS, Predicted

each_library = pytest.mark.parametrize("array", [np.asarray, torch.tensor])


def scores(array, labels, probabilities, positive=None):
    arrays = map(array, (labels, probabilities, probabilities.argmax(axis=1)))
    predicted = Predicted(*arrays, positive)
    return {name: float(metric.compute(predicted)) for name, metric in METRICS.items()}


def coarse_probabilities(seed, nodes, classes):
    """Few distinct values, so that many nodes tie."""
    weights = np.random.default_rng(seed).integers(1, 4, (nodes, classes))
    return weights / weights.sum(axis=1, keepdims=True)


@each_library
@given(labels=st.lists(st.integers(0, 4), min_size=2), seed=st.integers(0, 99))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_metrics_are_scikit_learn_s(array, labels, seed):
    labels, probabilities = np.array(labels), coarse_probabilities(seed, len(labels), 6)
    predictions = probabilities.argmax(axis=1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predictions, average="macro", zero_division=0
    )
    present = np.unique(labels)

    def ranked(metric):
        if len(present) == 1:
            return np.nan
        return np.mean([metric(labels == label, probabilities[:, label]) for label in present])

    expected = {
        "accuracy": metrics.accuracy_score(labels, predictions),
        "macro_f1": f1,
        "micro_f1": metrics.f1_score(labels, predictions, average="micro"),
        "macro_precision": precision,
        "macro_recall": recall,
        "roc_auc": ranked(metrics.roc_auc_score),
        "average_precision": ranked(metrics.average_precision_score),
    }
    assert scores(array, labels, probabilities) == pytest.approx(expected, rel=1e-12, nan_ok=True)


@each_library
@pytest.mark.parametrize("positive", [0, 1])
def test_with_two_classes_the_positive_one_is_ranked(array, positive):
    labels, probabilities = np.arange(60) % 5 // 4, coarse_probabilities(0, 60, 2)
    actual = scores(array, labels, probabilities, positive)
    ranking = (labels == positive, probabilities[:, positive])
    assert actual["roc_auc"] == pytest.approx(metrics.roc_auc_score(*ranking))
    assert actual["average_precision"] == pytest.approx(metrics.average_precision_score(*ranking))


@each_library
def test_no_nodes_have_no_score(array):
    assert np.isnan(list(scores(array, np.zeros(0, int), np.zeros((0, 3))).values())).all()
