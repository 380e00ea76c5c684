import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch.distributions import Bernoulli
from torch.nn.functional import cross_entropy

from benchmarks.ours import epoch_of, our_trainer
from benchmarks.stock import StockTrainer
from hpcgnn.data.graph import as_dense
from hpcgnn.registry import ENCODERS, NETWORKS
from hpcgnn.task.splits import random_split
from hpcgnn.train.loop import fit
from hpcgnn.train.losses import LOSSES
from hpcgnn.train.result import Diverged
from hpcgnn.train.settings import Settings

CPU = torch.device("cpu")
QUICK = Settings(hidden=(16, 16, 16), head_hidden=16, epochs=30, lr=0.01, threads=1)


def quick_fit(graph, model, seed=0, **changes):
    return fit(graph, model, replace(QUICK, **changes), seed, device=CPU)


@pytest.mark.parametrize("model", [*ENCODERS, "mlp"])
def test_epochs_follow_a_stock_pyg_script(small_graph, model):
    settings = replace(QUICK, head_dropout=0, precision="fp32", lr=1e-3, weight_decay=1e-3)
    ours = our_trainer(small_graph, model, settings)
    stock = StockTrainer(small_graph, model, settings, 0, CPU)
    stock.model.load_state_dict(
        {name: torch.tensor(value) for name, value in ours.network.weights().items()}
    )
    for _ in range(8):
        actual, expected = epoch_of(ours), stock.epoch()
        assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=2e-4)


def test_the_one_layer_loss_is_that_of_its_dense_formula(small_graph):
    graph = replace(small_graph, features=small_graph.features * 7)
    trainer = our_trainer(graph, "one-layer", Settings(feature_scaling="max", precision="fp32"))
    weight = trainer.network.weights()["encoder.convs.0.lin.weight"]
    identity, train = np.eye(200), random_split(graph, 0).train
    mix = 0.5 * identity + 0.5 * (identity + graph.adjacency.toarray())
    outputs = 1 / (1 + np.exp(-mix @ as_dense(small_graph.features) @ weight.T))
    expected = metrics.log_loss(np.eye(3)[graph.labels[train]].ravel(), outputs[train].ravel())
    assert epoch_of(trainer)["train_loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        ("softmax", lambda x, y: cross_entropy(x, y, reduction="none")),
        ("sigmoid", lambda x, y: -Bernoulli(logits=x).log_prob(torch.eye(4)[y]).mean(dim=1)),
    ],
)
def test_a_loss_and_its_gradient_are_torch_s(loss, formula):
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(30, 4, generator=generator, requires_grad=True)
    labels, shares = torch.arange(30) % 4, torch.rand(30, generator=generator)
    (losses, hits), gradient = LOSSES[loss].assess(logits.detach(), labels, shares, 4, True)
    expected = formula(logits, labels) * shares
    torch.testing.assert_close(losses.float(), expected)
    torch.testing.assert_close(gradient, *torch.autograd.grad(expected.sum(), logits))
    assert hits.tolist() == (logits.argmax(dim=1) == labels).tolist()


@pytest.mark.parametrize("model", NETWORKS)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_scores_are_those_of_the_earliest_best_epoch(small_graph, model, precision):
    result = quick_fit(small_graph, model, precision=precision)
    curve = result.curves["val_accuracy"]
    assert (result.best_epoch, result.val.accuracy) == (np.argmax(curve) + 1, max(curve))
    assert max(curve) > min(curve)

    stopped = quick_fit(small_graph, model, precision=precision, epochs=result.best_epoch)
    assert np.array_equal(stopped.predictions, result.predictions)
    assert stopped.last_test_accuracy == result.test.accuracy
    test = random_split(small_graph, 0).test
    assert result.test.accuracy == np.mean(result.predictions[test] == small_graph.labels[test])
    assert ("test_loss" in result.curves) == (model == "one-layer")


def test_macro_f1_can_choose_the_epoch(small_graph):
    result = quick_fit(small_graph, "gcn", objective="macro_f1", dropout=0.3, input_dropout=0.3)
    curve = result.curves["val_macro_f1"]
    assert (result.best_epoch, result.val.macro_f1) == (np.argmax(curve) + 1, max(curve))


@pytest.mark.parametrize("name", ["dropout", "input_dropout", "head_dropout"])
def test_dropout_acts_in_training_alone(small_graph, name):
    frozen = {"lr": 1e-30, "epochs": 3, "head_dropout": 0, "precision": "fp32"}
    plain = quick_fit(small_graph, "gcn", **frozen).curves
    dropped = quick_fit(small_graph, "gcn", **frozen | {name: 0.5}).curves
    assert dropped["val_loss"] == plain["val_loss"]
    assert (len(set(plain["train_loss"])), len(set(dropped["train_loss"]))) == (1, 3)


def test_patience_counts_from_the_best_epoch(small_graph):
    result = quick_fit(small_graph, "gcn", epochs=500, patience=7)
    assert result.epochs_run == result.best_epoch + 7 == len(result.curves["train_loss"])


@pytest.mark.parametrize("model", NETWORKS)
def test_test_labels_change_nothing_but_test_scores(small_graph, model):
    labels, test = small_graph.labels.copy(), random_split(small_graph, 3).test
    labels[test] = np.random.default_rng(0).integers(3, size=len(test))
    changes = {"patience": 8, "label_noise": 0.1, "label_noise_on_val": True, "feature_noise": 0.1}
    clean = quick_fit(small_graph, model, 3, **changes)
    scrambled = quick_fit(replace(small_graph, labels=labels), model, 3, **changes)
    assert np.array_equal(clean.predictions, scrambled.predictions)
    for name in ("train", "val", "best_epoch", "epochs_run"):
        assert getattr(clean, name) == getattr(scrambled, name)
    for name, curve in clean.curves.items():
        assert (curve == scrambled.curves[name]) != name.startswith("test")
    assert clean.test != scrambled.test


def test_a_run_neither_reads_nor_moves_the_global_generator(small_graph):
    torch.manual_seed(1)
    first, state = quick_fit(small_graph, "gcn"), torch.get_rng_state()
    assert torch.equal(state, torch.manual_seed(1).get_state())
    torch.manual_seed(2)
    assert quick_fit(small_graph, "gcn").curves == first.curves
    assert quick_fit(small_graph, "gcn", seed=1).curves != first.curves


def test_divergence_is_an_error_and_not_a_score(small_graph):
    with pytest.raises(Diverged, match=r"loss became (nan|inf) at epoch \d"):
        quick_fit(small_graph, "gcn", lr=1e30)


@pytest.mark.slow
def test_training_works_without_the_batch_runner_s_libraries():
    script = """
import sys
sys.modules.update(dict.fromkeys(["ray", "optuna", "polars", "pydantic", "platformdirs"]))
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
print(fit(generate(Recipe(nodes=50)), "gcn", Settings(hidden=(4,), epochs=2)).epochs_run)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"


@pytest.mark.slow
def test_a_first_run_imports_no_sympy_and_leaves_large_tensors_in_huge_pages():
    if not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("This kernel has no huge pages.")
    script = """
import sys, torch
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
for changes in ({}, {"consistency": 1.0, "dropout": 0.5}):
    fit(generate(Recipe(nodes=50)), "gcn", Settings(hidden=(4,), epochs=2, **changes))
advised = lambda: open("/proc/self/smaps").read().count(" hg")
before, large = advised(), torch.empty(1 << 25)
print("sympy" in sys.modules, advised() > before)
"""
    env = {name: value for name, value in os.environ.items() if name != "THP_MEM_ALLOC_ENABLE"}
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, env=env)
    assert printed == "False True\n"
