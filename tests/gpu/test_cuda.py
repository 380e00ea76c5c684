"""These need only torch, PyG, numpy, scipy and pytest: `make gpu` runs them."""

import gc
from dataclasses import replace

import pytest
import torch

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.info import Dataset
from hpcgnn.kernels.fast_path import PLAIN, FastPath, forcing
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import ENCODERS
from hpcgnn.train import network
from hpcgnn.train.loop import fit
from hpcgnn.train.self_check import check_fast_path
from tests.kernels.forms import FORM_CASES, assert_forms_agree
from tests.nn.layers import each_layer, make
from tests.nn.parity import FEATURES, GRAPHS, assert_parity
from tests.train.groups import (
    BASE,
    CASES,
    SMALL_BLOCKS,
    assert_same,
    cases_for,
    graph_for,
    observe,
    together,
)
from tests.train.replays import (
    assert_identical,
    assert_replay_changes_nothing,
    assert_resuming_changes_nothing,
    each_replay_case,
)

GPU = torch.device("cuda")

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]


@pytest.fixture(params=[FastPath(), PLAIN], ids=["fast", "plain"])
def parts(request):
    with forcing(request.param):
        yield request.param


def test_the_fast_path_passes_its_own_check():
    assert check_fast_path(GPU) is None


@pytest.mark.parametrize(("operation", "dtype", "width", "scale"), FORM_CASES, ids=str)
def test_triton_matches_the_cpu_s_form(operation, dtype, width, scale):
    assert_forms_agree(operation, dtype, width, scale)


@each_layer
@pytest.mark.parametrize("graph", GRAPHS)
def test_matches_pyg_on_a_gpu(layer, graph, parts):
    assert_parity(*make(layer, FEATURES, 20), GRAPHS[graph], GPU)


@each_replay_case
def test_a_cuda_graph_s_replay_equals_ordinary_training(model, changes):
    assert_replay_changes_nothing(FastPath(), GPU, model, changes)


@pytest.mark.parametrize("changes", [{"norm": "batch"}, {"input_dropout": 0, "precision": "bf16"}])
def test_a_replayed_run_resumes_exactly(changes):
    assert_resuming_changes_nothing(FastPath(), GPU, "gen", changes)


@pytest.mark.parametrize("model", [*ENCODERS, "GATv2Conv"])
def test_a_seed_repeats_exactly(model, parts):
    graph = generate(Recipe(nodes=5000, degree=30, features=200, density=0.03))
    settings = replace(BASE, hidden=(70, 70), dropout=0.3, precision="auto", epochs=8)
    assert_identical(*(fit(graph, model, settings) for _ in range(2)))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two GPUs")
def test_two_gpus_compute_what_one_does(tmp_path):
    cases = cases_for(2)
    for case, observed in zip(cases, together(2, tmp_path / "m", cases, "cuda")[0], strict=True):
        assert_same(case, observed, "cuda")


@pytest.mark.parametrize(("model", "changes"), CASES, ids=str)
def test_a_gpu_computes_what_the_cpu_does(model, changes, parts):
    case = (graph_for("plain", 1), model, replace(BASE, **changes))
    observed = observe(*case, ProcessGroup(GPU))
    with forcing(PLAIN):
        assert_same(case, observed)


@pytest.mark.parametrize(("model", "changes"), CASES, ids=str)
def test_blocks_on_a_gpu_compute_what_the_cpu_does(model, changes, parts, monkeypatch):
    monkeypatch.setattr(network, "VALUES_A_BLOCK", SMALL_BLOCKS)
    case = (graph_for("plain", 1), model, replace(BASE, **changes))
    observed = observe(*case, ProcessGroup(GPU, in_blocks=True))
    with forcing(PLAIN):
        assert_same(case, observed)


@pytest.mark.parametrize("model", ENCODERS)
def test_the_default_precision_learns_on_a_gpu_within_its_memory_estimate(model):
    graph = generate(Recipe(nodes=20_000, degree=20, features=500))
    dataset = Dataset(name="generated", origin="generated", fingerprint="", size=graph.size)
    run = RunSpec.of(dataset, model, 0, {"epochs": 60, "lr": 1e-3, "hidden": [550] * 3})
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    assert fit(graph, model, run.settings).val.accuracy > 0.6
    assert estimate(run).memory / 6 < torch.cuda.max_memory_allocated() < estimate(run).memory
