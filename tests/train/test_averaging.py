"""Averaged weights and the consistency loss, against the same training with dense matrices."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from hpcgnn.data.graph import as_dense
from hpcgnn.kernels.fast_path import PLAIN
from hpcgnn.task.task import make_task
from hpcgnn.train.build import build_model
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.train.replays import assert_resuming_changes_nothing


@pytest.mark.parametrize(("decay", "weight"), [(0.8, 0), (0, 2), (0.8, 2)])
def test_averaging_and_consistency_equal_a_dense_loop(small_graph, decay, weight):
    settings = Settings(
        hidden=(8, 8),
        head="none",
        epochs=8,
        lr=0.05,
        precision="fp32",
        weight_average=decay,
        consistency=weight,
    )
    task = make_task(small_graph, settings, 0)
    train, val = (tuple(map(torch.tensor, part)) for part in (task.train, task.val))
    first = build_model("gcn", settings, features=60, classes=3, seed=0).encoder.convs
    weights = [p.detach().requires_grad_() for conv in first for p in (conv.lin.weight, conv.bias)]
    edges = torch.tensor(small_graph.adjacency.toarray()) + torch.eye(200)
    spread = edges / edges.sum(0).outer(edges.sum(0)).sqrt()
    x = torch.tensor(as_dense(small_graph.features))

    def logits(w1, b1, w2, b2):
        return spread @ (spread @ x @ w1.T + b1).relu() @ w2.T + b2

    optimizer, seen, outputs = torch.optim.Adam(weights, 0.05), [], [torch.zeros(200, 3)]
    for _ in range(8):
        out, target = logits(*weights), (2 * outputs[-1]).softmax(1)
        for _ in range(3):
            target = normalize(target * outputs[-1].softmax(1).sum(0) / target.sum(0), p=1)
        pull = (out.softmax(1) - target).square().sum(1).mean()
        optimizer.zero_grad()
        (cross_entropy(out[train[0]], train[1]) + weight * pull).backward()
        optimizer.step()
        seen.insert(0, deepcopy([w.detach() for w in weights]))
        shares = decay ** np.arange(len(seen))
        means = (np.average(each, axis=0, weights=shares) for each in zip(*seen, strict=True))
        outputs.append(logits(*(torch.tensor(mean).float() for mean in means)))

    result = fit(small_graph, "gcn", settings)
    losses = [cross_entropy(out[val[0]], val[1]).item() for out in outputs[1:]]
    assert result.curves["val_loss"] == pytest.approx(losses, rel=1e-4)
    best = outputs[result.best_epoch].softmax(1).numpy()
    assert result.fitted.probabilities == pytest.approx(best, abs=1e-4)
    last = outputs[-1].argmax(1).numpy()[task.split.test]
    assert np.array_equal(result.fitted.history.last_test_predictions, last)


def test_averaging_and_consistency_resume_exactly():
    changes = {"weight_average": 0.9, "consistency": 1, "norm": "batch", "epochs": 8}
    assert_resuming_changes_nothing(PLAIN, torch.device("cpu"), "gcn", changes)
