"""Recomputing a block at a time must give what autograd gives with all activations kept."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.kernels.fast_path import forcing
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.train import network
from hpcgnn.train.loop import fit
from tests.kernels.forms import DEVICE, KERNELS_ALONE
from tests.train.groups import BASE, CASES, SMALL_BLOCKS, assert_same, graph_for, observe

IN_BLOCKS = ProcessGroup(in_blocks=True)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(network, "VALUES_A_BLOCK", SMALL_BLOCKS)


@pytest.mark.parametrize(("model", "changes"), CASES)
def test_blocks_compute_what_the_whole_graph_does(model, changes):
    case = (graph_for("plain", 1), model, replace(BASE, **changes))
    assert_same(case, observe(*case, IN_BLOCKS))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["sage", "gat"])
def test_blocks_work_with_the_triton_kernels_and_their_padding(model, monkeypatch):
    monkeypatch.setattr(network, "VALUES_A_BLOCK", {"cpu": 200, "cuda": 200})
    graph = generate(Recipe(nodes=30, features=5, classes=3, density=1))
    case = (graph, model, replace(BASE, hidden=(10, 10), head="none", dropout=0.3, epochs=1))
    with forcing(KERNELS_ALONE):
        observed = observe(*case, ProcessGroup(DEVICE, in_blocks=True))
    assert_same(case, observed)


@pytest.mark.slow
def test_blocks_in_bf16_sum_their_gradients_in_fp32(monkeypatch):
    monkeypatch.setattr(network, "VALUES_A_BLOCK", {"cpu": 16 * 4})
    graph = generate(Recipe(nodes=1200, features=8, classes=3, density=1))
    settings = replace(BASE, hidden=(16,), head="linear", epochs=1)
    exact = observe(graph, "sage", settings, ProcessGroup())[0]
    rounded = observe(graph, "sage", replace(settings, precision="bf16"), IN_BLOCKS)[0]
    assert np.linalg.norm(rounded - exact) < 0.02 * np.linalg.norm(exact)


def test_a_large_model_is_applied_in_blocks_unasked(monkeypatch):
    graph = graph_for("plain", 1)
    fitted = fit(graph, "sage", BASE, device=torch.device("cpu")).fitted
    assert not fitted._network(graph).context.rows_a_block
    monkeypatch.setattr(network, "_MOST_KEPT_VALUES", 1000)
    assert fitted._network(graph).context.rows_a_block
    assert fitted.predict_proba(graph) == pytest.approx(fitted.probabilities, abs=1e-6)
