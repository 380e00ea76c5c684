"""Whether the fast path gives right answers on this machine, with its own driver and Triton."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.kernels.fast_path import PLAIN, FastPath, fast_path, forcing
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.task.task import Task, make_task
from hpcgnn.train.hardware import choose_precision
from hpcgnn.train.loop import make_trainer
from hpcgnn.train.plug_ins import described
from hpcgnn.train.settings import Settings

_NODES = 270
_SETTINGS = Settings(
    hidden=(70,), head_hidden=70, dropout=0.2, input_dropout=0.2, lr=1e-3, precision="fp32"
)
_MODELS = ("gat", "gen")
"""Between them, they use every kernel."""
_EPOCHS = 3
_TOLERANCES = {"fp32": 2e-3, "bf16": 0.25}


class _Observed(NamedTuple):
    losses: np.ndarray
    gradients: list[np.ndarray]
    """Of the first epoch, for each parameter."""
    change: np.ndarray
    """From the first weights to the best ones."""


def check_fast_path(device: torch.device) -> str | None:
    """Train briefly with it, and with plain torch on the CPU. Returns what went wrong, if anything.

    A kernel that fails can leave the process unable to use its GPU.
    """
    parts, task = fast_path(device), _task()
    asked = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")  # some vendors' images turn TF32 on
    try:
        for model in _MODELS:
            expected = _observe(task, model, "fp32", torch.device("cpu"), PLAIN)
            for precision in dict.fromkeys(["fp32", choose_precision("auto", device)]):
                run = (task, model, precision, device)
                actual = _observe(*run, parts._replace(replay=False))
                if what := _difference(actual, expected, _TOLERANCES[precision]):
                    return f"its kernels give other {what} than plain torch ({model}, {precision})"
                if parts.replay and (what := _difference(_observe(*run, parts), actual, 0)):
                    return f"a replayed epoch gives other {what} ({model}, {precision})"
    except Exception as error:
        return described(error)
    finally:
        torch.set_float32_matmul_precision(asked)
    return None


def _task() -> Task:
    """A generated graph with sparse features, and a hub whose row is cut into pieces."""
    graph = generate(Recipe(nodes=_NODES, degree=3, features=100, classes=3, density=0.04))
    star = sp.csr_array(np.outer(np.arange(_NODES) == 0, np.arange(_NODES) > 0))
    adjacency = sp.csr_array(graph.adjacency + star + star.T > 0, dtype=np.float32)
    return make_task(replace(graph, adjacency=adjacency), _SETTINGS, 0)


def _observe(
    task: Task, model: str, precision: str, device: torch.device, parts: FastPath
) -> _Observed:
    settings = replace(_SETTINGS, precision=precision)  # type: ignore[arg-type]
    with forcing(parts):
        trainer, _ = make_trainer(task, model, settings, ProcessGroup(device))
        first = trainer.network.weights()
        trainer.run(1)
        state, best = trainer.checkpoint(), trainer.best_weights()
        trainer.run(_EPOCHS - 1)
    trained = trainer.network.flat.trained
    return _Observed(
        losses=np.array([trainer.curves["train_loss"], trainer.curves["val_loss"]]),
        # After one step, Adam's average is a tenth of the gradient.
        gradients=[state[f"adam/{name}/exp_avg"] for name in trained],
        change=np.concatenate([(best[name] - first[name]).ravel() for name in trained]),
    )


def _difference(actual: _Observed, expected: _Observed, tolerance: float) -> str | None:
    def agree(ours: np.ndarray, theirs: np.ndarray, slack: float, floor: float = 0) -> bool:
        return bool(np.linalg.norm(ours - theirs) <= slack * (np.linalg.norm(theirs) + floor))

    # Some gradients are zero but for rounding, such as that of a bias before a batch norm.
    floor = 0.01 * max(float(np.linalg.norm(gradient)) for gradient in expected.gradients)
    pairs = zip(actual.gradients, expected.gradients, strict=True)
    if not all(agree(ours, theirs, tolerance, floor) for ours, theirs in pairs):
        return "gradients"
    if not agree(actual.losses, expected.losses, tolerance / 5):
        return "losses"
    # Adam's first step goes by a gradient's sign alone, so rounding turns a few steps round.
    return None if agree(actual.change, expected.change, tolerance**0.5) else "weights"
