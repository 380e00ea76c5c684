"""The check that a node runs before it trusts the Triton kernels."""

import sys

import pytest
import torch

from hpcgnn.kernels import activation, attention, batch_norm, fast_path, product, update
from hpcgnn.kernels.dropout import DropoutKeys
from hpcgnn.kernels.fast_path import PLAIN, FastPath, Kernel, forcing
from hpcgnn.train import replay
from hpcgnn.train.self_check import check_fast_path
from tests.kernels.forms import DEVICE, KERNELS_ALONE
from tests.train import recording
from tests.train.replays import key_from_the_host

CPU = torch.device("cpu")
UNPADDED = FastPath(padding=False, replay=False)


@pytest.fixture
def stand_ins(monkeypatch):
    """Each kernel's plain form takes the place of its Triton form. Yields those that are called."""
    called, broken = set(), {}

    def form(kernel):
        called.add(kernel)
        return broken.get(kernel, kernel.plain)

    monkeypatch.setattr(Kernel, "triton", property(form))
    return called, broken


@pytest.mark.slow
def test_the_triton_kernels_pass_it():
    with forcing(KERNELS_ALONE):
        assert check_fast_path(DEVICE) is None


def test_it_calls_every_triton_kernel(stand_ins):
    with forcing(UNPADDED):
        assert check_fast_path(CPU) is None
    modules = (m for name, m in vars(sys.modules["hpcgnn.kernels"]).items() if name[0] != "_")
    kernels = {k for module in modules for k in vars(module).values() if isinstance(k, Kernel)}
    assert stand_ins[0] == kernels
    assert len(kernels) > 10


def _off_by_a_hundredth(kernel):
    def form(*args):
        out = kernel.plain(*args)
        (out if isinstance(out, torch.Tensor) else out[0]).mul_(1.01)
        return out

    return form


@pytest.mark.parametrize(
    "kernel",
    [product.product, attention.edge_products, activation.activation_backward, batch_norm.measure],
    ids=lambda kernel: kernel.__name__,
)
def test_a_triton_kernel_that_is_slightly_wrong_is_caught(stand_ins, kernel):
    stand_ins[1][kernel] = _off_by_a_hundredth(kernel)
    with forcing(UNPADDED):
        assert "than plain torch" in check_fast_path(CPU)


@pytest.mark.parametrize("kernel", [update.adam_step, update.copy_if], ids=lambda k: k.__name__)
def test_a_triton_kernel_that_does_nothing_is_caught(stand_ins, kernel):
    stand_ins[1][kernel] = lambda *_: None
    with forcing(UNPADDED):
        assert "than plain torch" in check_fast_path(CPU)


def test_a_triton_kernel_that_fails_is_named(stand_ins):
    def fail(*_):
        raise RuntimeError("Failed to find C compiler.")

    stand_ins[1][product.product] = fail
    with forcing(UNPADDED):
        assert "Failed to find C compiler" in check_fast_path(CPU)


def test_a_replay_that_repeats_its_dropout_is_caught(monkeypatch):
    monkeypatch.setattr(replay, "capture", recording.capture)
    with forcing(PLAIN._replace(replay=True)):
        assert check_fast_path(CPU) is None
        monkeypatch.setattr(DropoutKeys, "of", key_from_the_host())
        assert "a replayed epoch" in check_fast_path(CPU)


def test_the_triton_forms_can_be_switched_off(monkeypatch):
    gpu = torch.device("cuda")
    assert (fast_path.fast_path(gpu), fast_path.fast_path(CPU)) == (FastPath(), PLAIN)
    monkeypatch.setenv("HPCGNN_FAST_PATH", "0")
    assert fast_path.fast_path(gpu) == PLAIN
