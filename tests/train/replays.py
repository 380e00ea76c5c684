"""Runs that must come out the same, to the last bit, whether or not their epochs are replayed."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from hpcgnn.kernels.fast_path import forcing
from hpcgnn.registry import ENCODERS, NETWORKS
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.train.groups import graph_for

SETTINGS = Settings(
    hidden=(10, 12, 12),
    head_hidden=9,
    dropout=0.3,
    input_dropout=0.2,
    epochs=60,
    patience=6,
    lr=0.03,
    precision="fp32",
    threads=1,
)
REPLAY_CASES = [
    *((model, {"norm": "batch", "residual": True}) for model in NETWORKS),
    # Without input dropout, a step goes on from the activations of the validation before it.
    *((model, {"norm": "layer", "linear_skip": True, "input_dropout": 0}) for model in NETWORKS),
    *((model, {"precision": "bf16", "dropout": 0, "input_dropout": 0}) for model in ENCODERS),
    ("gat", {"gat_heads": 2, "head": "none", "objective": "macro_f1"}),
    (
        "gen",
        {"learn_aggregator": True, "objective": "roc_auc", "norm": "batch", "input_dropout": 0},
    ),
    ("sage", {"objective": "average_precision", "class_weights": "balanced"}),
    ("appnp", {"weight_average": 0.9, "consistency": 1, "precision": "bf16"}),
    ("gcn", {"consistency": 1, "input_dropout": 0}),
    ("gcn", {"validate_every": 3, "input_dropout": 0, "residual_blocks": True, "norm": "batch"}),
    ("sage", {"validate_every": 4, "weight_average": 0.9, "residual_blocks": True}),
    ("sage", {"weight_average": 0.9, "input_dropout": 0, "norm": "batch"}),
    ("gcn", {"loss": "symmetric", "precision": "bf16"}),
    ("gcn", {"loss": "forward", "loss_args": {"transition": (0.7 * np.eye(3) + 0.1).tolist()}}),
]
each_replay_case = pytest.mark.parametrize(("model", "changes"), REPLAY_CASES, ids=str)


def key_from_the_host():
    """A stand-in for `DropoutKeys.of`, whose keys change with each epoch but come from Python."""
    calls = Counter()

    def of(keys, *place):
        calls[keys, place] += 1
        return torch.full((1,), calls[keys, place])

    return of


def fit_with(parts, device, model, changes, **options):
    with forcing(parts):
        settings = replace(SETTINGS, **changes)
        return fit(graph_for("plain", 1), model, settings, device=device, **options)


def assert_identical(actual, expected):
    assert actual.curves == expected.curves, "the curves differ"
    assert (actual.best_epoch, actual.last_test_accuracy) == (
        expected.best_epoch,
        expected.last_test_accuracy,
    )
    for name, weight in expected.fitted.weights.items():
        assert np.array_equal(actual.fitted.weights[name], weight), name


def assert_replay_changes_nothing(parts, device, model, changes):
    ordinary = fit_with(parts._replace(replay=False), device, model, changes)
    assert_identical(fit_with(parts, device, model, changes), ordinary)
    return ordinary


def assert_resuming_changes_nothing(parts, device, model, changes):
    saved = []

    def suspend(trainer):
        saved.append(trainer.checkpoint())
        return trainer.epoch >= 4

    whole = fit_with(parts, device, model, changes)
    suspended = fit_with(parts, device, model, changes, should_suspend=suspend)
    assert 4 <= suspended.epochs_run < whole.epochs_run
    assert_identical(fit_with(parts, device, model, changes, checkpoint=saved[-1]), whole)
