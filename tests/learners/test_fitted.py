import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn import metrics

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import UNLABELLED, as_dense
from hpcgnn.errors import HpcgnnError
from hpcgnn.learners.base import Fitted
from hpcgnn.learners.calibrated import Calibrated
from hpcgnn.learners.ensemble import Ensemble
from hpcgnn.registry import MODELS, lookup
from hpcgnn.task.calibration import Calibration
from hpcgnn.task.task import make_task
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.learners.graphs import rare_class_graph, with_scrambled_labels

QUICK = Settings(hidden=(8, 8), head_hidden=8, epochs=12, lr=0.05, precision="fp32", threads=1)
RARE = rare_class_graph()


def fitted_on(graph, model, **changes):
    settings = replace(QUICK, **changes)
    return lookup(model).make_learner(settings).fit(make_task(graph, settings, 0))


@pytest.mark.parametrize("model", MODELS)
def test_a_saved_model_gives_the_probabilities_that_were_scored(small_graph, model):
    fitted = fitted_on(small_graph, model, norm="batch", feature_scaling="standard")
    fitted.save("model.npz")
    unlabelled = replace(small_graph, labels=np.full(200, UNLABELLED))
    again = Fitted.load("model.npz").predict_proba(unlabelled)
    np.testing.assert_allclose(again, fitted.probabilities, atol=1e-5)
    assert again.sum(axis=1) == pytest.approx(1)
    assert again.std(axis=0).min() > 0.01


@pytest.mark.parametrize(
    ("model", "scaling"), [("gcn", "standard"), ("one-layer", "max"), ("trees", "none")]
)
def test_unrelated_new_nodes_leave_the_old_ones_probabilities_alone(model, scaling):
    graph = generate(Recipe(nodes=150, features=90, classes=3, density=0.3))
    fitted = fitted_on(graph, model, feature_scaling=scaling)
    adjacency = graph.adjacency.copy()
    adjacency.resize(160, 160)
    features = np.vstack([as_dense(graph.features), np.full((10, 90), 50, np.float32)])
    grown = fitted.predict_proba(replace(graph, adjacency=adjacency, features=features))
    np.testing.assert_allclose(grown[:150], fitted.probabilities, atol=1e-5)
    with pytest.raises(HpcgnnError, match="takes 90 features, and the graph has 4"):
        fitted.predict_proba(RARE)


def test_a_calibrated_ensemble_of_trees_and_a_network_is_saved_whole():
    task = make_task(RARE, replace(QUICK, objective="average_precision"), 0)
    members = [fitted_on(RARE, model, objective=task.objective) for model in ("trees", "mlp")]
    ensemble = Ensemble.of(task, members)
    whole = Calibrated(ensemble, Calibration.fit(task, ensemble.probabilities))
    whole.save("model.npz")
    loaded = Fitted.load("model.npz")
    np.testing.assert_allclose(loaded.predict_proba(RARE), whole.probabilities, atol=1e-5)
    assert np.array_equal(loaded.predict(RARE), whole.predictions)
    assert 0 < np.mean(whole.predictions == 0) < 0.2


def test_a_saved_plug_in_is_loaded_only_on_trust(small_graph):
    fitted = fitted_on(small_graph, "GraphConv")
    fitted.save("model.npz")
    with pytest.raises(HpcgnnError, match="would import and run GraphConv"):
        Fitted.load("model.npz")
    loaded = Fitted.load("model.npz", trust_plug_ins=True)
    np.testing.assert_allclose(loaded.predict_proba(small_graph), fitted.probabilities, atol=1e-5)


def test_a_newer_or_damaged_file_is_named(small_graph):
    arrays = fitted_on(small_graph, "mlp").to_arrays()
    index = json.loads(arrays["model.json"].tobytes())
    newer = json.dumps(index | {"format_version": 99, "model": {"$class": "later:Later"}})
    with pytest.raises(HpcgnnError, match="newer hpcgnn"):
        Fitted.from_arrays(arrays | {"model.json": np.frombuffer(newer.encode(), np.uint8)})
    zipfile.ZipFile("other.npz", "w").close()
    for name in ("other.npz", "absent.npz"):
        with pytest.raises(HpcgnnError, match=f"Cannot load a model from {name}"):
            Fitted.load(name)


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_a_run_s_scores_are_scikit_learn_s(model):
    settings = replace(QUICK, objective="average_precision")
    result = fit(RARE, model, settings, device=torch.device("cpu"))
    split = make_task(RARE, settings, 0).split
    for scores, nodes in zip((result.train, result.val, result.test), split, strict=True):
        labels, called = RARE.labels[nodes], result.predictions[nodes]
        is_rare, of_rare = labels == 0, result.fitted.probabilities[nodes, 0]
        expected = {
            "accuracy": metrics.accuracy_score(labels, called),
            "macro_f1": metrics.f1_score(labels, called, average="macro"),
            "roc_auc": metrics.roc_auc_score(is_rare, of_rare),
            "average_precision": metrics.average_precision_score(is_rare, of_rare),
        }
        assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert result.val.average_precision == pytest.approx(
        max(result.curves["val_average_precision"])
    )
    assert result.test_baseline == pytest.approx(np.mean(RARE.labels[split.test] == 0))
    assert metrics.recall_score(RARE.labels, result.predictions, pos_label=0) > 0.3


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_test_labels_change_no_probability_and_no_decision(model):
    settings = replace(QUICK, objective="roc_auc", class_weights="balanced")
    scrambled = with_scrambled_labels(RARE, make_task(RARE, settings, 0).split.test)
    one, other = (fit(graph, model, settings) for graph in (RARE, scrambled))
    assert np.array_equal(one.fitted.probabilities, other.fitted.probabilities)
    assert np.array_equal(one.predictions, other.predictions)
    assert (one.val, one.curves) == (other.val, other.curves) and one.test != other.test


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_balanced_class_weights_give_the_rare_class_half_of_the_say(model):
    blank = replace(RARE, features=np.zeros_like(RARE.features))
    changes = {"hops": 0, "head": "linear", "epochs": 150, "lr": 0.1}
    task = make_task(blank, QUICK, 0, "all")
    for weights, share in (("none", np.mean(RARE.labels == 0)), ("balanced", 0.5)):
        settings = replace(QUICK, class_weights=weights, **changes)
        fitted = lookup(model).make_learner(settings).fit(task)
        assert fitted.probabilities[:, 0].mean() == pytest.approx(share, abs=0.01)
