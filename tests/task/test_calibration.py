from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import linear_model, metrics

from hpcgnn.data.graph import Graph
from hpcgnn.errors import HpcgnnError
from hpcgnn.task.calibration import Calibration, fixed_thresholds
from hpcgnn.task.task import make_task
from hpcgnn.train.settings import Settings


def drawn(offsets, objective="accuracy", nodes=20_000, seed=0):
    """A task, and the logits from which its labels were drawn."""
    generator = np.random.default_rng(seed)
    logits = 1.5 * generator.standard_normal((nodes, len(offsets))) + offsets
    labels = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    graph = Graph.build(
        edge_index=np.zeros((2, 0), int),
        features=np.ones((nodes, 1)),
        labels=labels,
        class_names=list("abc"[: len(offsets)]),
    )
    return replace(make_task(graph, Settings(), 0), objective=objective), logits


@pytest.mark.parametrize("boldness", [0.1, 4])
def test_a_temperature_restores_the_true_probabilities_and_changes_no_class(boldness):
    task, logits = drawn([0, 0, 0])
    raw = softmax(boldness * logits, axis=1)
    calibration = Calibration.fit(task, raw)
    calibrated = calibration.apply(raw)
    np.testing.assert_allclose(calibrated, softmax(logits, axis=1), atol=0.03)
    assert np.array_equal(calibrated.argmax(axis=1), raw.argmax(axis=1))
    assert np.array_equal(calibration.decide(raw), raw.argmax(axis=1))


@pytest.mark.parametrize(("objective", "is_weighted"), [("roc_auc", False), ("macro_f1", True)])
def test_with_two_classes_it_is_a_logistic_regression_on_the_log_odds(objective, is_weighted):
    task, logits = drawn([0, -4], objective)
    raw, odds = softmax(0.3 * (logits + np.array([0, 4])), axis=1), np.diff(logits)
    regression = linear_model.LogisticRegression().fit(odds[task.val.nodes], task.val.labels)
    calibrated = Calibration.fit(task, raw, is_weighted=is_weighted).apply(raw)
    np.testing.assert_allclose(calibrated, regression.predict_proba(odds), atol=0.01)


@pytest.mark.parametrize("offsets", [[0, -5], [-5, 0], [0, -4, 0]])
def test_a_rare_class_gets_the_threshold_of_the_best_validation_f1(offsets):
    task, logits = drawn(offsets, "average_precision")
    raw, rare, (nodes, labels) = softmax(logits, axis=1), np.argmin(offsets), task.val
    calibration = Calibration.fit(task, raw)
    assert np.flatnonzero(~np.isnan(calibration.thresholds)).tolist() == [rare]
    of_rare = calibration.apply(raw)[:, rare]
    is_called = calibration.decide(raw) == rare
    assert np.array_equal(is_called, of_rare >= calibration.thresholds[rare])
    precision, recall, _ = metrics.precision_recall_curve(labels == rare, of_rare[nodes])
    best = np.max(2 * precision * recall / (precision + recall).clip(min=1e-9))
    assert calibration.thresholds[rare] == pytest.approx(best / 2)
    assert metrics.f1_score(labels == rare, is_called[nodes]) == pytest.approx(best, abs=0.03)


@given(
    nodes=st.integers(5, 60),
    boldness=st.sampled_from([-1, 0, 1, 1000]),
    offsets=st.sampled_from([[0, -3], [0, 0, -9]]),
    seed=st.integers(0, 99),
)
def test_few_nodes_and_useless_or_certain_models_still_give_probabilities(
    nodes, boldness, offsets, seed
):
    task, logits = drawn(offsets, "average_precision", nodes, seed)
    raw = softmax(boldness * logits, axis=1)
    calibration = Calibration.fit(task, raw)
    assert calibration.apply(raw).sum(axis=1) == pytest.approx(1) and calibration.slope > 0
    assert boldness != 0 or len(set(calibration.decide(raw))) == 1


def test_a_threshold_that_is_set_applies_to_the_rarer_class_or_is_refused():
    task, logits = drawn([0, -0.5])
    raw = softmax(logits, axis=1)
    calibration = Calibration.fit(task, raw, thresholds=fixed_thresholds(task, 0.8))
    assert np.array_equal(calibration.decide(raw), calibration.apply(raw)[:, 1] >= 0.8)
    for threshold in (0, 1, np.nan):
        with pytest.raises(HpcgnnError, match="above 0 and below 1"):
            fixed_thresholds(task, threshold)
    with pytest.raises(HpcgnnError, match="two classes or a rare one"):
        fixed_thresholds(drawn([0, 0, 0])[0], 0.5)
