"""These need only torch, PyG, numpy, scipy and pytest: `make gpu` runs them."""

from dataclasses import replace

import pytest
import torch

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.info import Dataset
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import ENCODERS
from hpcgnn.train.loop import fit
from tests.nn.layers import each_layer, make
from tests.nn.parity import FEATURES, GRAPHS, assert_parity
from tests.train.groups import BASE, CASES, assert_same, cases_for, graph_for, observe, together

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]


@each_layer
@pytest.mark.parametrize("graph", GRAPHS)
def test_matches_pyg_on_a_gpu(layer, graph):
    assert_parity(*make(layer, FEATURES, 20), GRAPHS[graph], device="cuda")


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two GPUs")
def test_two_gpus_compute_what_one_does(tmp_path):
    cases = cases_for(2)
    for case, observed in zip(cases, together(2, tmp_path / "m", cases, "cuda")[0], strict=True):
        assert_same(case, observed, "cuda")


@pytest.mark.parametrize(("model", "changes"), CASES, ids=str)
def test_a_gpu_computes_what_the_cpu_does(model, changes):
    case = (graph_for("plain", 1), model, replace(BASE, **changes))
    assert_same(case, observe(*case, ProcessGroup(torch.device("cuda"))))


@pytest.mark.parametrize("model", ENCODERS)
def test_the_default_precision_learns_on_a_gpu_within_its_memory_estimate(model):
    graph = generate(Recipe(nodes=20_000, degree=20, features=500))
    dataset = Dataset(name="generated", origin="generated", fingerprint="", size=graph.size)
    run = RunSpec.of(dataset, model, 0, {"epochs": 60, "lr": 1e-3, "hidden": [550] * 3})
    torch.cuda.reset_peak_memory_stats()
    assert fit(graph, model, run.settings).val.accuracy > 0.6
    assert estimate(run).memory / 6 < torch.cuda.max_memory_allocated() < estimate(run).memory
