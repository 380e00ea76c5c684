"""The path that a GPU takes, on torch's `meta` device."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.train.trainer import Trainer
from tests.train.groups import BASE, CASES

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
        trainer = Trainer(small_graph, model, settings, 0, ProcessGroup(torch.device("meta")))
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
