"""What weights and types add to an epoch, on a generated graph."""

import time
from dataclasses import replace
from statistics import median

import numpy as np
import torch

from benchmarks.markdown import header, row
from benchmarks.ours import our_trainer
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.registry import ENCODERS
from hpcgnn.train.hardware import default_device, tuned_process
from hpcgnn.train.settings import Settings


def weights_and_types(
    nodes: int = 5000, degree: int = 20, width: int = 128, epochs: int = 20
) -> None:
    plain = generate(Recipe(nodes=nodes, degree=degree, features=100, classes=5, density=1))
    rng, edges, device = np.random.default_rng(0), plain.adjacency.nnz, default_device()
    weighted = replace(plain, edge_weight=rng.lognormal(size=edges).astype(np.float32))
    types = rng.integers(2, size=edges, dtype=np.int16)
    typed = replace(weighted, edge_type=types, edge_type_names=("a", "b"))
    settings = Settings(hidden=(width,) * 3, head="linear")
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    header("Model", "Plain, ms", "With weights", "With two types too")
    torch.set_num_threads(1)
    for model in ENCODERS:
        with tuned_process(1):
            group = ProcessGroup(device)
            trainers = [our_trainer(g, model, settings, group) for g in (plain, weighted, typed)]
            seconds = np.zeros((epochs, len(trainers)))
            # The three take turns, so that whatever else the machine does slows them alike.
            for epoch, number in np.ndindex(seconds.shape):
                started = clock()
                trainers[number].run(1)
                seconds[epoch, number] = clock() - started
        extras = [f"{median(own / seconds[:, 0]) - 1:+.1%}" for own in seconds.T[1:]]
        row(model, 1e3 * median(seconds[:, 0]), *extras)
