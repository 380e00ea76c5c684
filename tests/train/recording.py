"""Capturing and replaying on the CPU, under the rules of a CUDA graph.

A capture notes each operation with the memory that it uses and the Python values that it was
given, and leaves all earlier tensors as they were. A replay runs no Python of the model's.
"""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only
from triton.runtime.interpreter import InterpretedFunction

from hpcgnn.kernels.fast_path import Kernel, fast_path

aten = torch.ops.aten
_NEEDS_THE_HOST = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _address(tensor):
    return tensor.untyped_storage().data_ptr()


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self._made, self._earlier = [], {}, {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        is_gather = func is aten.index.Tensor and args[1][0].dtype == torch.int64
        assert is_gather or not set(func.tags) & set(_NEEDS_THE_HOST), f"{func} needs the host"
        assert func is not aten.lift_fresh.default, "a tensor comes from the host"
        if func.is_view:
            return func(*args, **kwargs or {})
        return self.record(func, *args, **kwargs or {})

    def record(self, function, /, *args, **kwargs):
        with _disable_current_modes():
            frozen = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
            for tensor in _tensors(frozen):
                if _address(tensor) not in self._made | self._earlier:
                    storage = tensor.untyped_storage()
                    self._earlier[_address(tensor)] = storage, storage.clone()
            out = function(*args, **kwargs)
            outputs = [tensor.detach() for tensor in _tensors(out)]
            self._made |= {_address(t): t for t in outputs if _address(t) not in self._earlier}
        self.calls.append((function, *frozen, outputs))
        return out

    def undo(self):
        for storage, before in self._earlier.values():
            storage.copy_(before)
        for tensor in self._made.values():
            if tensor.is_floating_point():
                tensor.fill_(torch.nan)


@torch.no_grad()
def _replay(calls):
    for function, args, kwargs, outputs in calls:
        for output, fresh in zip(outputs, _tensors(function(*args, **kwargs)), strict=True):
            output.copy_(fresh)


def _refuse(tensor, *_, **__):
    raise AssertionError("a tensor is read by the host")


@contextmanager
def _launches_to(recorder):
    """A Triton launch is one operation. Where plain forms stand in for them, each of those is."""
    is_triton = fast_path(torch.device("cpu")).triton
    owner, name = (InterpretedFunction, "run") if is_triton else (Kernel, "__call__")
    launch, reads = getattr(owner, name), {n: getattr(torch.Tensor, n) for n in ("tolist", "numpy")}

    def recorded(self, *args, **kwargs):
        with patch.multiple(torch.Tensor, **reads):
            return recorder.record(partial(launch, self), *args, **kwargs)

    with (
        patch.object(owner, name, recorded),
        patch.multiple(torch.Tensor, **dict.fromkeys(reads, _refuse)),
    ):
        yield


def capture(*phases):
    """Stands in for `hpcgnn.train.replay.capture`."""
    recorder, replays = _Recorder(), []
    for phase in phases:
        recorder.calls = []
        with _launches_to(recorder), recorder:
            phase()
        replays.append(partial(_replay, recorder.calls))
    recorder.undo()
    return replays
