"""On PYTHONPATH, this makes every process take the GPUs in CUDA_VISIBLE_DEVICES for real.

A worker notes which one it would use in FAKE_GPU_LOG, and then trains on the CPU.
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


def patch_machine(module):
    module._count_gpus = lambda: len(visible())


def patch_execute(module):
    execute = module.execute

    def on_the_cpu(request, env, on_epoch):
        use = {"run": request.spec.run_id, "host": socket.gethostname(), "start": time.time()}
        use |= {"gpu": visible()[int(env.device.removeprefix("cuda:"))], "sees": visible()}
        outcome = execute(request, replace(env, device="cpu"), on_epoch)
        with Path(os.environ["FAKE_GPU_LOG"]).open("a") as log:
            log.write(json.dumps(use | {"end": time.time()}) + "\n")
        return outcome

    module.execute = on_the_cpu


PATCHES = {"hpcgnn.cluster.machine": patch_machine, "hpcgnn.execute": patch_execute}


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
