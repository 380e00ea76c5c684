"""A baseline counts only if it computes the same as the model beside it."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._dynamo.utils import counters

from benchmarks import tuned
from benchmarks.stock import StockTrainer
from hpcgnn.registry import ENCODERS
from hpcgnn.train.settings import Settings
from tests.nn.parity import GRAPHS


@pytest.mark.parametrize(
    ("model", "variant"),
    [
        pytest.param(model, variant, marks=[pytest.mark.slow] if variant == "compile" else [])
        for model in (*ENCODERS, "one-layer")
        for variant in tuned.variants(model)
    ],
)
def test_tuned_pyg_trains_as_stock_pyg_does(model, variant):
    torch.compiler.reset()
    counters.clear()
    settings = Settings(hidden=(8, 8), head_hidden=8, head_dropout=0, lr=1e-3, precision="fp32")
    problem = (GRAPHS["one-way edges"], model, settings, 0, torch.device("cpu"))
    stock, fast = StockTrainer(*problem), tuned.TunedTrainer(*problem, variant)
    fast.model.load_state_dict(stock.model.state_dict())
    for _ in range(3):
        assert fast.epoch() == pytest.approx(stock.epoch(), rel=1e-4)
    assert bool(counters["stats"]["unique_graphs"]) == (variant == "compile")


@pytest.mark.slow
def test_the_gpu_tests_and_benchmark_need_none_of_the_batch_runner_s_libraries():
    script = """
import sys
sys.modules.update(dict.fromkeys(
    ["ray", "optuna", "polars", "pydantic", "platformdirs", "hypothesis", "safetensors"]
))
import pytest, benchmarks.__main__, benchmarks.cases
assert benchmarks.cases.TARGET[0].without_downloads().graph().size.nodes
sys.exit(pytest.main(["--confcutdir=tests/gpu", "--disable-plugin-autoload", "--co", "tests/gpu"]))
"""
    root = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
