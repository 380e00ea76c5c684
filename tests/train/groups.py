"""Training the same cases in different places, and comparing what comes of it."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from benchmarks.ours import epoch_of, our_trainer
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import TEST, TRAIN, VAL
from hpcgnn.kernels.process_group import ProcessGroup, joined
from hpcgnn.registry import ENCODERS, NETWORKS
from hpcgnn.train import network
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings

BASE = Settings(hidden=(12, 16, 16), head_hidden=8, epochs=4, lr=1e-3, precision="fp32", threads=1)
SMALL_BLOCKS = {"cpu": 400, "cuda": 400}
NOISY = {"dropout": 0.3, "input_dropout": 0.2, "feature_noise": 0.1, "label_noise": 0.2}
# A bias before a batch norm has no true gradient, and Adam makes steps of its rounding errors.
NORMED = {"norm": "batch", "residual": True, "lr": 1e-4}
CASES = [
    *((model, {}) for model in NETWORKS),
    *((model, NOISY | NORMED) for model in ENCODERS),
    ("gat", {"gat_heads": 2, "head": "none", "input_dropout": 0.2, "objective": "macro_f1"}),
    ("sage", {"head": "none", "feature_scaling": "standard", "residual": True, "dropout": 0.3}),
    ("gcn", {"hidden": (64, 16, 8, 8), "feature_scaling": "max", "feature_noise": 0.1}),
    ("cheb", {"k": 1, "head": "linear", "norm": "layer", "linear_skip": True}),
    ("gen", {"learn_aggregator": True, "norm": "layer", "linear_skip": True}),
    ("sage", NOISY | {"residual_blocks": True, "feature_scaling": "bins", "validate_every": 3}),
    ("gcn", NORMED | {"residual_blocks": True, "dropout": 0.3, "restart": 1}),
    ("appnp", {"weight_average": 0.9, "consistency": 1, "dropout": 0.3, "loss": "generalised"}),
]

OF_ALL_NODES = [{"objective": "average_precision"}, {"method": "forward"}, {"method": "robust"}]


@cache
def graph_for(name, workers):
    if name == "plain":
        return generate(Recipe(nodes=90, features=60, classes=3, density=0.1))
    from tests.nn.parity import make_graph, random_edges  # workers need not load PyG

    graph = make_graph(90, random_edges(12, 30), directed=True, scale=30)
    owners = ProcessGroup(size=workers).owners_of(90)
    degrees = graph.adjacency.sum(axis=0) + graph.adjacency.sum(axis=1)
    edgeless = np.flatnonzero(np.bincount(owners, degrees) == 0)[0]
    codes = np.where(owners == edgeless, TEST, np.resize([TRAIN, TRAIN, VAL], 90))
    return replace(graph, given_splits=codes[None])


def observe(graph, model, settings, group):
    trainer = our_trainer(graph, model, settings, group)
    epoch_of(trainer)
    # After one step, Adam's average is a tenth of the gradient.
    gradients = [t.flatten() for n, t in trainer.optimizer.state.items() if n.endswith("/exp_avg")]
    result = fit(graph, model, settings, group=group, keep=["probabilities", "embeddings"])
    return torch.cat(gradients).cpu().numpy(), result


def observe_all(rank, workers, rendezvous, cases, device, in_blocks):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    group = ProcessGroup(torch.device(device, rank if device == "cuda" else None), rank, workers)
    group = replace(group, in_blocks=in_blocks)
    network.VALUES_A_BLOCK.update(SMALL_BLOCKS)
    with joined(group, rendezvous):
        return [
            observe(*case, replace(group, owners=owners_in(case[0], workers))) for case in cases
        ]


def owners_in(graph, workers):
    """Scattered, but on the lopsided graph the default."""
    if len(graph.given_splits):
        return None
    return np.random.default_rng(0).permutation(len(graph.labels)) % workers


def together(workers, rendezvous, cases, device="cpu", in_blocks=False):
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        common = (workers, rendezvous, cases, device, in_blocks)
        ranks = [pool.submit(observe_all, rank, *common) for rank in range(workers)]
        return [rank.result(timeout=200) for rank in ranks]


def assert_same(case, observed, device="cpu"):
    (gradients, result), name = observed, f"{case[1]} {case[2]}"
    expected_gradients, expected = observe(*case, ProcessGroup(torch.device(device)))
    error = np.linalg.norm(gradients - expected_gradients)
    assert error <= 1e-4 * np.linalg.norm(expected_gradients), name
    assert result.curves.keys() == expected.curves.keys()
    for curve, points in expected.curves.items():
        assert result.curves[curve] == pytest.approx(points, rel=1e-4, nan_ok=True), (curve, name)
    assert np.array_equal(result.predictions, expected.predictions), name
    assert result.test == pytest.approx(expected.test, abs=0.01, nan_ok=True), name
    assert result.diagnose(False) == expected.diagnose(False), name
    actual, wanted = (r.artifacts["probabilities"]["probabilities"] for r in (result, expected))
    assert actual == pytest.approx(wanted, abs=1e-4), name
    actual, wanted = (r.artifacts["embeddings"]["embeddings"] for r in (result, expected))
    assert actual == pytest.approx(wanted, abs=2e-3), name


def cases_for(workers):
    """On the second graph, a worker has no edge, no training node and no validation node."""
    return [
        (graph_for(name, workers), model, replace(BASE, split=split, **changes))
        for name, split in (("plain", "random"), ("lopsided", "given"))
        for model, changes in CASES
    ] + [(graph_for("plain", workers), "mlp", replace(BASE, **changes)) for changes in OF_ALL_NODES]
