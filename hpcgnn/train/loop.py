"""The protocol: train, keep the epoch that is best on validation, and score it."""

import math
import time
from collections.abc import Callable, Collection, Mapping

import numpy as np
import torch

from hpcgnn.data.graph import Graph
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.plan.job import Artifact
from hpcgnn.plan.spec import Rerun
from hpcgnn.task.metrics import score
from hpcgnn.train.hardware import default_device, describe, tuned_process
from hpcgnn.train.result import Diverged, Result
from hpcgnn.train.sample import sample_embeddings
from hpcgnn.train.settings import Settings
from hpcgnn.train.trainer import Trainer

State = Mapping[str, np.ndarray]


class Training:
    """A run between two epochs."""

    def __init__(self, trainer: Trainer, settings: Settings) -> None:
        self.trainer, self._settings = trainer, settings
        self.curves: dict[str, list[float]] = {}
        self.best_epoch, self.seconds = 0, 0.0
        self.precisions = {trainer.precision}
        self._weights = trainer.model.state_dict()
        self.best_weights = {name: value.clone() for name, value in self._weights.items()}

    @property
    def scores(self) -> list[float]:
        """The validation score of each epoch so far. Without any, the latest epoch is the best."""
        return self.curves.get(f"val_{self._settings.objective}", [])

    @property
    def epoch(self) -> int:
        return len(self.curves.get("train_loss", []))

    @property
    def best_score(self) -> float:
        return self.scores[self.best_epoch - 1] if self.best_epoch and self.scores else -math.inf

    @property
    def is_finished(self) -> bool:
        patience = self._settings.patience or math.inf
        return self.epoch >= self._settings.epochs or self.epoch - self.best_epoch >= patience

    def step(self) -> None:
        started = time.perf_counter()
        points = self.trainer.epoch()
        for name in ("train_loss", "val_loss"):
            if not math.isfinite(points.get(name, 0)):
                raise Diverged(f"{name} became {points[name]} at epoch {self.epoch + 1}")
        for name, value in points.items():
            self.curves.setdefault(name, []).append(value)
        if not self.scores or self.scores[-1] > self.best_score:
            self.best_epoch = self.epoch
            for name, weight in self._weights.items():
                self.best_weights[name].copy_(weight)
        self.seconds += time.perf_counter() - started

    def state(self) -> State:
        """All that it takes to go on exactly. Dropout needs nothing: the epoch keys it."""
        return {
            **{name: tensor.cpu().numpy() for name, tensor in self._tensors().items()},
            **{f"curve/{name}": np.array(points) for name, points in self.curves.items()},
            "seconds": np.array(self.seconds),
            "precisions": np.array(sorted(self.precisions)),
        }

    def restore(self, state: State) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))
        self.curves = {
            name.removeprefix("curve/"): points.tolist()
            for name, points in state.items()
            if name.startswith("curve/")
        }
        self.best_epoch = int(np.argmax(self.scores)) + 1 if self.scores else self.epoch
        self.seconds = float(state["seconds"])
        self.precisions.update(state["precisions"].tolist())
        self.trainer.epochs_done = self.epoch

    def _tensors(self) -> dict[str, torch.Tensor]:
        adam = self.trainer.optimizer.state
        groups = {"now": self._weights, "best": self.best_weights, "adam": adam}
        return {f"{group}/{name}": t for group in groups for name, t in groups[group].items()}


def fit(
    graph: Graph,
    model: str,
    settings: Settings,
    seed: int = 0,
    *,
    device: torch.device | None = None,
    group: ProcessGroup | None = None,
    rerun: Rerun | None = None,
    keep: Collection[Artifact] = (),
    state: State | None = None,
    between_epochs: Callable[[Training], None] | None = None,
) -> Result:
    """Train one model on one graph, on the GPU if there is one, from `state` if it is given.

    With a team, each of its workers makes this call, and each gets the whole result.
    """
    group = group or ProcessGroup(device or default_device())
    with tuned_process(settings.threads):
        trainer = Trainer(graph, model, settings, seed, group, rerun)
        del graph  # a worker keeps only its own share of the features
        training = Training(trainer, settings)
        # On a network disk, one worker may find a later state than another does, or none.
        saved_epochs = len(state["curve/train_loss"]) if state else 0
        are_in_step = group.total(group.total(saved_epochs) != saved_epochs * group.size) == 0
        if state and are_in_step:
            training.restore(state)
        while not training.is_finished:
            training.step()
            if between_epochs and not training.is_finished:
                between_epochs(training)

        test = trainer.task.split.test
        last_test = score(trainer.task.labels[test], trainer.logits_of(test).argmax(dim=1).numpy())
        trainer.load(training.best_weights)
        logits = trainer.logits()
        predictions = logits.argmax(dim=1).numpy()
        artifacts: dict[Artifact, dict[str, np.ndarray]] = {}
        if "probabilities" in keep:
            artifacts["probabilities"] = {"probabilities": trainer.probabilities(logits)}
        if "embeddings" in keep:
            artifacts["embeddings"] = sample_embeddings(trainer, predictions, seed)
        if "node_embeddings" in keep:
            embeddings = trainer.embeddings(np.arange(len(predictions)))
            artifacts["node_embeddings"] = {"embeddings": embeddings.numpy()}
        if "weights" in keep:
            weights = training.best_weights.items()
            artifacts["weights"] = {name: weight.cpu().numpy() for name, weight in weights}
        return Result(
            **trainer.task.scores(predictions),
            last_test_accuracy=last_test.accuracy,
            predictions=predictions,
            curves=training.curves,
            artifacts=artifacts,
            best_epoch=training.best_epoch,
            epochs_run=training.epoch,
            train_seconds=training.seconds,
            parameters=sum(parameter.numel() for parameter in trainer.model.parameters()),
            device=describe(group.device),
            precision="+".join(sorted(training.precisions)),
            threads=torch.get_num_threads(),
        )
