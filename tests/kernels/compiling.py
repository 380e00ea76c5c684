"""Compiles, for the GPU architecture that is named, each kernel that training would launch.

It needs a process without Triton's interpreter, and no GPU. It prints what it compiled as JSON.
"""

import json
import sys
from contextlib import suppress
from dataclasses import replace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from triton import JITFunction
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from benchmarks.ours import our_trainer
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.kernels.fast_path import FastPath, forcing
from hpcgnn.train.result import Diverged
from hpcgnn.train.settings import Settings

SETTINGS = Settings(input_dropout=0.1, dropout=0.1, precision="bf16")


class NoGpu:
    def __init__(self, architecture):
        self.target = GPUTarget("cuda", architecture, 32)

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


class NoProducts(TorchDispatchMode):
    """A processor without bf16 would take minutes over them."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.mm.default:
            return args[0].new_zeros(args[0].shape[0], args[1].shape[1])
        return func(*args, **kwargs or {})


def compile_in_place_of_launching(architecture):
    """Returns the compiled kernels, by their hashes, as they come."""
    compiled, run = {}, JITFunction.run

    def compile_only(self, *args, **kwargs):
        kernel = run(self, *args, **kwargs | {"warmup": True})
        compiled[kernel.hash] = kernel

    driver.set_active(NoGpu(architecture))
    JITFunction.run = compile_only
    return compiled


def train(hidden, head_hidden):
    graph = generate(Recipe(nodes=1001, degree=40, features=300, classes=7, density=0.03))
    settings = replace(SETTINGS, hidden=hidden, head_hidden=head_hidden)
    for model, learns_t in (("gat", False), ("gen", False), ("gen", True)):
        # No kernel runs, so the losses are whatever the memory held.
        with forcing(FastPath(replay=False)), NoProducts(), suppress(Diverged):
            our_trainer(graph, model, replace(settings, learn_aggregator=learns_t)).run(1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    kernels = compile_in_place_of_launching(int(sys.argv[1]))
    train((550, 550, 550), 700)
    first = dict(kernels)
    train((1550, 321, 128), 999)
    train((96, 200, 333), 65)
    report = {
        "ptx": [(kernel.name, kernel.asm["ptx"]) for kernel in first.values()],
        "has_binaries": all(kernel.asm["cubin"] for kernel in kernels.values()),
        "compiled_later": [kernels[key].name for key in kernels.keys() - first.keys()],
    }
    print(json.dumps(report))
