"""`method=robust` wins back what noise costs, within its budget and from the noisy labels alone."""

from dataclasses import replace

import numpy as np
import pytest

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import TEST, TRAIN, VAL
from hpcgnn.task.task import make_task
from hpcgnn.train.loop import fit
from hpcgnn.train.result import Suspended
from hpcgnn.train.settings import Settings
from tests.learners.graphs import rare_class_graph, with_scrambled_labels

PLAIN = Settings(
    hidden=(16, 16),
    head_hidden=16,
    epochs=12,
    lr=0.05,
    dropout=0.3,
    precision="fp32",
    label_noise=0.3,
    label_noise_on_val=True,
)
ROBUST = replace(PLAIN, method="robust")


@pytest.mark.parametrize("model", ["gcn", "mlp", "trees", "GraphSAGE"])
def test_it_reads_no_clean_label_and_no_test_label(small_graph, model):
    """The second graph holds the noisy labels as its truth, and nonsense on its test nodes."""
    codes = np.resize([TRAIN, TRAIN, TRAIN, VAL, TEST], 200)
    graph, settings = replace(small_graph, given_splits=codes[None]), replace(ROBUST, split="given")
    noisy = np.where(codes == TEST, graph.labels, make_task(graph, settings, 0).graph.labels)
    other = with_scrambled_labels(replace(graph, labels=noisy), np.flatnonzero(codes == TEST))
    assert (other.labels != graph.labels)[codes == TRAIN].mean() > 0.2
    first, second = fit(graph, model, settings), fit(other, model, replace(settings, label_noise=0))
    assert np.array_equal(first.fitted.probabilities, second.fitted.probabilities)
    assert first.test != second.test


@pytest.mark.parametrize("model", ["gcn", "mlp", "trees"])
@pytest.mark.parametrize("patience", [None, 3])
def test_it_trains_for_fewer_epochs_than_five_plain_runs(small_graph, model, patience):
    plain, robust = (
        fit(small_graph, model, replace(settings, patience=patience)).epochs_run
        for settings in (PLAIN, ROBUST)
    )
    assert plain < robust <= 4.5 * plain


@pytest.mark.slow
def test_the_folds_stop_before_they_learn_the_wrong_labels(small_graph):
    """Seeds whose best epoch comes long after the least loss must not train their folds so long."""
    heavy, late = {"label_noise": 0.4, "label_noise_kind": "pair", "epochs": 40}, 0
    for seed in range(4):
        run = fit(small_graph, "gcn", replace(ROBUST, **heavy), seed=seed)
        curves = run.fitted.history.training.curves
        losses, scores = np.array(curves["val_loss"]), curves["val_accuracy"][:40]
        longest = 1.5 * (losses[:40].argmin() + 1)
        late += np.argmax(scores) + 1 > longest
        assert 0 < np.isnan(losses).sum() / 3 <= longest
    assert late


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_it_resumes_exactly(small_graph, share):
    whole, saved = fit(small_graph, "gcn", ROBUST), []
    epoch = int(share * whole.epochs_run)

    def suspend(run):
        saved.append(run.checkpoint())
        return run.epoch >= epoch

    assert isinstance(fit(small_graph, "gcn", ROBUST, should_suspend=suspend), Suspended)
    resumed = fit(small_graph, "gcn", ROBUST, checkpoint=saved[-1])
    assert np.array_equal(resumed.fitted.probabilities, whole.fitted.probabilities)


@pytest.mark.slow
def test_it_wins_back_accuracy_under_heavy_noise_between_pairs():
    graph = generate(Recipe(nodes=1500, features=60, classes=4, density=0.1, homophily=0.8))
    heavy = {"head": "none", "label_noise": 0.4, "label_noise_kind": "pair", "epochs": 40}
    plain, robust = (
        np.mean([fit(graph, "gcn", replace(own, **heavy), seed=s).test.accuracy for s in range(3)])
        for own in (PLAIN, ROBUST)
    )
    assert robust > plain + 0.05


def test_without_noise_a_weak_model_is_not_made_worse_on_validation():
    graph = generate(Recipe(nodes=600, features=20, classes=5, density=0.05, homophily=0.1))
    for seed in range(3):
        plain, robust = (
            fit(graph, "gcn", replace(own, label_noise=0), seed=seed).val.accuracy
            for own in (PLAIN, ROBUST)
        )
        assert plain <= robust < 0.5


def test_it_keeps_a_rare_class():
    changes = {"objective": "average_precision", "split": "stratified", "label_noise": 0}
    plain, robust = (
        fit(rare_class_graph(), "mlp", replace(own, epochs=40, **changes)).test.average_precision
        for own in (PLAIN, ROBUST)
    )
    assert robust > plain - 0.05 > 0.3
