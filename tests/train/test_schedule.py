"""Validating less often, and starting again from other weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hpcgnn.kernels.fast_path import PLAIN
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.train.replays import assert_resuming_changes_nothing

BASE = Settings(hidden=(8, 8), head="none", epochs=11, lr=0.05, dropout=0.3, precision="fp32")


@pytest.mark.parametrize("changes", [{}, {"weight_average": 0.8}, {"norm": "batch"}], ids=str)
def test_rarer_validation_trains_alike_and_keeps_a_validated_epoch(small_graph, changes):
    each = fit(small_graph, "gcn", replace(BASE, **changes))
    rare = fit(small_graph, "gcn", replace(BASE, **changes, validate_every=4))
    latest = np.array([1, 1, 1, 4, 4, 4, 4, 8, 8, 8, 11])
    assert rare.curves["train_loss"] == pytest.approx(each.curves["train_loss"], rel=1e-5)
    for name in ("val_loss", "val_accuracy"):
        assert rare.curves[name] == pytest.approx(np.array(each.curves[name])[latest - 1], rel=1e-5)
    assert rare.best_epoch == latest[np.argmax(rare.curves["val_accuracy"])]
    assert rare.val["accuracy"] == pytest.approx(max(rare.curves["val_accuracy"]))


def test_a_short_patience_waits_for_the_next_validation(small_graph):
    result = fit(small_graph, "gcn", replace(BASE, patience=2, validate_every=4))
    assert result.best_epoch >= 4


def test_a_run_resumes_exactly_between_two_validations():
    changes = {"validate_every": 3, "weight_average": 0.9, "epochs": 10}
    assert_resuming_changes_nothing(PLAIN, torch.device("cpu"), "gcn", changes)


def test_a_restart_has_other_weights_and_the_same_task(small_graph):
    frozen = replace(BASE, epochs=1, lr=1e-12, label_noise=0.3)
    first, second, again = (fit(small_graph, "gcn", replace(frozen, restart=n)) for n in (0, 1, 1))
    weights = [run.fitted.weights["encoder.convs.0.lin.weight"] for run in (first, second, again)]
    assert not np.allclose(weights[0], weights[1], atol=1e-3)
    assert np.array_equal(weights[1], weights[2])
    assert (first.val_baseline, first.test_baseline) == (second.val_baseline, second.test_baseline)
