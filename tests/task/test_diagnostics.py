import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, precision_recall_curve

from hpcgnn.task.diagnostics import RECALLS, precision_by_recall, reliability
from hpcgnn.task.evaluation import evaluate
from hpcgnn.task.task import make_task
from hpcgnn.train.settings import Settings


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=40))
def test_precision_is_scikit_learn_s_at_the_first_threshold_that_reaches_a_recall(nodes):
    scores, is_member = map(np.array, zip((3, True), *nodes, strict=True))
    precision, recall, _ = precision_recall_curve(is_member, scores)
    expected = [precision[recall >= wanted - 1e-9][-1] for wanted in RECALLS]
    assert precision_by_recall(scores, is_member) == pytest.approx(expected)


def test_the_bins_are_scikit_learn_s_calibration_curve():
    generator = np.random.default_rng(0)
    stated = generator.random(500)
    labels = (generator.random(500) < stated**2).astype(int)
    nodes, total, hits = np.transpose(reliability(np.c_[1 - stated, stated], labels, 1))
    observed, predicted = calibration_curve(labels, stated, n_bins=10, strategy="uniform")
    assert np.allclose([hits / nodes, total / nodes], [observed, predicted], atol=1e-4)


def test_the_confusion_counts_are_those_of_the_test_nodes(small_graph):
    task = make_task(small_graph, Settings(), 0)
    probabilities = np.random.default_rng(0).dirichlet([1] * task.classes, len(small_graph.labels))
    test = task.test_of(small_graph)
    found = evaluate(task, test, probabilities).diagnose(True)
    expected = confusion_matrix(test.labels, probabilities[test.nodes].argmax(axis=1))
    assert found["confusion"] == [[*pair, expected[*pair]] for pair in np.argwhere(expected)]
    assert sum(row[0] for row in found["reliability"]["calibrated"]) == len(test.nodes)
