"""Which parts of the GPU's fast path are in use, and the choice between a kernel's two forms."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor


class FastPath(NamedTuple):
    triton: bool = True
    padding: bool = True
    """Whether rows get zero channels up to an aligned width. Only the Triton forms take those."""
    replay: bool = True


PLAIN = FastPath(triton=False, padding=False, replay=False)

_HAS_TRITON = find_spec("triton") is not None
# Not a context variable, because CUDA's backward passes run in another thread.
_forced: list[FastPath] = []


def fast_path(device: torch.device) -> FastPath:
    if _forced:
        return _forced[-1]
    is_on = device.type == "cuda" and _HAS_TRITON and os.environ.get("HPCGNN_FAST_PATH") != "0"
    return FastPath() if is_on else PLAIN


@contextmanager
def forcing(parts: FastPath) -> Iterator[None]:
    """Use exactly these parts on any device, in order to check or time them."""
    _forced.append(parts)
    try:
        yield
    finally:
        _forced.pop()


class Kernel[**Arguments, Answer]:
    """Decorates the plain torch form of an operation, which works outside autograd.

    The Triton form has the same name, in the module of the same name with `_triton` added. That
    module is imported on first use, since torch's CPU builds come without Triton.
    """

    def __init__(self, plain: Callable[Arguments, Answer]) -> None:
        self.plain = plain
        update_wrapper(self, plain)

    @cached_property
    def triton(self) -> Callable[Arguments, Answer]:
        return getattr(import_module(f"{self.plain.__module__}_triton"), self.plain.__name__)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
        device = next(arg for arg in args if isinstance(arg, Tensor)).device
        return (self.triton if fast_path(device).triton else self.plain)(*args, **kwargs)
