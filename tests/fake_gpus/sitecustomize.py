"""On PYTHONPATH, this makes every process take the GPUs in CUDA_VISIBLE_DEVICES for real.

A worker notes which one it would use in FAKE_GPU_LOG, and then trains on the CPU. Faults:

FAKE_UNUSABLE     torch raises this at its first use of a GPU
FAKE_FAST_PATH    `crash`, or the cause that the fast path's check gives
FAKE_FAULTY_HOST  limits those two to one node
FAKE_PRODUCT      the real check runs, on the CPU, with the sparse product multiplied by this
FAKE_BAD_GPU      this GPU poisons each process that trains on it
FAKE_BAD_KERNEL   the fast path poisons each process that trains with it
"""

import json
import os
import socket
import sys
import time
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path


def visible():
    return [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]


def fault(name):
    host = socket.gethostname()
    return os.environ.get(name) if os.environ.get("FAKE_FAULTY_HOST", host) == host else None


def patch_machine(module):
    module._count_gpus = lambda: len(visible())


def patch_probe(module):
    def try_plain_torch(index):
        if message := fault("FAKE_UNUSABLE"):
            raise RuntimeError(message)
        return "Stand-in", f"uuid-{visible()[index]}"

    def try_fast_path(index):
        if (cause := fault("FAKE_FAST_PATH")) == "crash":
            os.kill(os.getpid(), 9)
        return cause

    module.try_plain_torch = try_plain_torch
    if "FAKE_PRODUCT" not in os.environ:
        module.try_fast_path = try_fast_path


def patch_self_check(module):
    import torch

    from hpcgnn.kernels.fast_path import FastPath, Kernel, forcing
    from hpcgnn.kernels.product import product

    check = module.check_fast_path

    def scaled_product(*args):
        return product.plain(*args).mul_(float(os.environ["FAKE_PRODUCT"]))

    def on_the_cpu(device):
        Kernel.triton = property(lambda k: scaled_product if k is product else k.plain)
        with forcing(FastPath(padding=False, replay=False)):
            return check(torch.device("cpu"))

    module.check_fast_path = on_the_cpu


def patch_execute(module):
    execute, is_poisoned = module.execute, False

    def on_the_cpu(request, env, on_epoch):
        gpu = None if env.device == "cpu" else visible()[int(env.device.removeprefix("cuda:"))]
        is_fast = os.environ.get("HPCGNN_FAST_PATH") != "0"
        use = {"run": request.spec.run_id, "host": socket.gethostname(), "pid": os.getpid()}
        use |= {"gpu": gpu, "sees": visible(), "is_fast": is_fast, "start": time.time()}
        use |= {"triton_cache": os.environ.get("TRITON_HOME")}

        def watch(epoch):
            nonlocal is_poisoned
            is_poisoned |= gpu == os.environ.get("FAKE_BAD_GPU", "none")
            is_poisoned |= is_fast and "FAKE_BAD_KERNEL" in os.environ
            if is_poisoned:
                raise RuntimeError("CUDA error: an illegal memory access was encountered")
            return on_epoch(epoch)

        outcome = execute(request, replace(env, device="cpu"), watch)
        with Path(os.environ["FAKE_GPU_LOG"]).open("a") as log:
            log.write(json.dumps(use | {"end": time.time(), "is_poisoned": is_poisoned}) + "\n")
        return outcome

    module.execute = on_the_cpu


PATCHES = {
    "hpcgnn.cluster.machine": patch_machine,
    "hpcgnn.cluster.gpu_probe": patch_probe,
    "hpcgnn.train.self_check": patch_self_check,
    "hpcgnn.execute": patch_execute,
}


class PatchingFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in PATCHES:
            return None
        spec = PathFinder.find_spec(name, path)
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (run(module), PATCHES[name](module))
        return spec


sys.meta_path.insert(0, PatchingFinder)
