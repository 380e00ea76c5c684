"""The path that a GPU takes, on torch's `meta` device."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.ours import epoch_of, our_trainer
from hpcgnn.kernels.process_group import ProcessGroup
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
        trainer = our_trainer(small_graph, model, settings, ProcessGroup(torch.device("meta")))
        epoch_of(trainer)
        mode.reads = 0
        epoch_of(trainer)
        # GEN must see whether its exponents fit the float range, and macro F1 needs predictions.
        expected = 1 + 6 * (model == "gen") + (settings.objective == "macro_f1")
        assert 1 <= mode.reads <= expected
        assert trainer.network.logits().shape == (200, 3)
        assert len(trainer.network.embeddings(np.arange(40))) == 40


def test_a_tensor_left_on_the_cpu_is_caught():
    with OnMeta(), pytest.raises(AssertionError, match="index_select"):
        torch.ones(3, device="meta").index_select(0, torch.tensor([0]))
