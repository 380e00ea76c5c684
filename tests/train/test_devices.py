"""The path that a GPU takes: on torch's `meta` device everywhere, and on a GPU where one is."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.info import Dataset
from hpcgnn.nn.team import Team
from hpcgnn.train.cost import estimate
from hpcgnn.train.loop import fit
from hpcgnn.train.spec import ENCODERS, RunSpec
from hpcgnn.train.trainer import Trainer
from tests.train.test_team import BASE, CASES, assert_same, observe

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
each_case = pytest.mark.parametrize(("model", "changes"), CASES, ids=str)
aten = torch.ops.aten


class OnMeta(TorchDispatchMode):
    """Refuses a tensor from the CPU, and counts the values that the host waits for."""

    reads = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if any(tensor.is_meta for tensor in tensors):
            assert all(tensor.is_meta or not tensor.dim() for tensor in tensors), func
        if func is aten._local_scalar_dense.default and args[0].is_meta:
            self.reads += 1
            return False
        if func is aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            self.reads += args[0].is_meta
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        if func is aten.sparse_sampled_addmm.default:  # it has no kernel for this device
            return args[0]
        return func(*args, **kwargs)


@each_case
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_an_epoch_keeps_to_its_device_and_waits_for_it_once(small_graph, model, changes, precision):
    settings = replace(BASE, precision=precision, **changes)
    with OnMeta() as mode:
        trainer = Trainer(small_graph, model, settings, 0, Team(torch.device("meta")))
        trainer.epoch()
        mode.reads = 0
        trainer.epoch()
        # GEN must see whether its exponents fit the float range, and macro F1 needs predictions.
        expected = 1 + 6 * (model == "gen") + (settings.objective == "macro_f1")
        assert 1 <= mode.reads <= expected
        assert trainer.logits().shape == (200, 3)
        assert len(trainer.embeddings(trainer.task.split.val)) == 40


def test_a_tensor_left_on_the_cpu_is_caught():
    with OnMeta(), pytest.raises(AssertionError, match="index_select"):
        torch.ones(3, device="meta").index_select(0, torch.tensor([0]))


@pytest.mark.gpu
@needs_gpu
@each_case
def test_a_gpu_computes_what_the_cpu_does(small_graph, model, changes):
    case = (small_graph, model, replace(BASE, **changes))
    assert_same(case, observe(*case, Team(torch.device("cuda"))))


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("model", ENCODERS)
def test_the_default_precision_learns_on_a_gpu_within_its_memory_estimate(model):
    graph = generate(Recipe(nodes=20_000, degree=20, features=500))
    dataset = Dataset(name="generated", origin="generated", fingerprint="", size=graph.size)
    run = RunSpec.of(dataset, model, 0, {"epochs": 60, "lr": 1e-3, "hidden": [550] * 3})
    torch.cuda.reset_peak_memory_stats()
    assert fit(graph, model, run.settings).val.accuracy > 0.6
    assert estimate(run).memory / 6 < torch.cuda.max_memory_allocated() < estimate(run).memory
