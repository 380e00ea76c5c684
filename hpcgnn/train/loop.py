"""The protocol: train, keep the epoch that is best on validation, and score it."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection

import torch
from torch import Tensor

from hpcgnn.data.graph import Graph
from hpcgnn.train.hardware import default_device, describe, tuned_process
from hpcgnn.train.order import Artifact
from hpcgnn.train.result import Diverged, Result
from hpcgnn.train.sample import sample_embeddings
from hpcgnn.train.settings import Settings
from hpcgnn.train.trainer import Trainer

OnEpoch = Callable[[int, float], None]
"""Takes the epochs done and the best validation score so far."""


def fit(
    graph: Graph,
    model: str,
    settings: Settings,
    seed: int = 0,
    *,
    device: torch.device | None = None,
    keep: Collection[Artifact] = (),
    on_epoch: OnEpoch | None = None,
) -> Result:
    """Train one model on one graph, on the GPU if there is one."""
    with tuned_process(settings.threads):
        trainer = Trainer(graph, model, settings, seed, device or default_device())
        result = _run(trainer, settings, on_epoch)
        if "probabilities" in keep:
            result.artifacts["probabilities"] = {"probabilities": trainer.probabilities()}
        if "embeddings" in keep:
            result.artifacts["embeddings"] = sample_embeddings(
                trainer.embeddings(), result.predictions, graph, trainer.task.split.test, seed
            )
        return result


def _run(trainer: Trainer, settings: Settings, on_epoch: OnEpoch | None) -> Result:
    started = time.perf_counter()
    curves: dict[str, list[float]] = defaultdict(list)
    best_score, best_epoch = -math.inf, 0
    weights = trainer.model.state_dict()
    best_weights: dict[str, Tensor] = {name: value.clone() for name, value in weights.items()}
    for epoch in range(1, settings.epochs + 1):
        points = trainer.epoch()
        for name in ("train_loss", "val_loss"):
            if not math.isfinite(points[name]):
                raise Diverged(f"{name} became {points[name]} at epoch {epoch}")
        for name, value in points.items():
            curves[name].append(value)
        if (val_score := points[f"val_{settings.objective}"]) > best_score:
            best_score, best_epoch = val_score, epoch
            for name, value in weights.items():
                best_weights[name].copy_(value)
        if on_epoch:
            on_epoch(epoch, best_score)
        if settings.patience is not None and epoch - best_epoch >= settings.patience:
            break

    last_test = trainer.task.scores(trainer.predict())["test"]
    trainer.load(best_weights)
    predictions = trainer.predict()
    return Result(
        **trainer.task.scores(predictions),
        last_test_accuracy=last_test.accuracy,
        predictions=predictions,
        curves=dict(curves),
        artifacts={},
        best_epoch=best_epoch,
        epochs_run=epoch,
        train_seconds=time.perf_counter() - started,
        parameters=sum(parameter.numel() for parameter in trainer.model.parameters()),
        device=describe(trainer.context.device),
        precision=trainer.precision,
        threads=torch.get_num_threads(),
    )
