"""A network in training: its epochs, its curves and the weights of its best epoch."""

import math
import time
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from hpcgnn.nn.context import Memo
from hpcgnn.task.metrics import METRICS, Predicted
from hpcgnn.task.task import Labelled, Task
from hpcgnn.train.adam import Adam
from hpcgnn.train.losses import Loss
from hpcgnn.train.network import Arrays, Network
from hpcgnn.train.result import Diverged
from hpcgnn.train.settings import Settings


class Trainer:
    def __init__(
        self,
        network: Network,
        task: Task,
        settings: Settings,
        loss: Loss,
        *,
        class_weights: np.ndarray | None = None,
        plotted: Labelled | None = None,
    ) -> None:
        """`plotted` nodes get the curves `test_loss` and `test_accuracy`, which decide nothing."""
        self.network, self.loss = network, loss
        self.curves: dict[str, list[float]] = {}
        self.best_epoch, self.seconds = 0, 0.0
        self.precisions = {network.precision}
        self.stride = 1
        """The epochs that are worth running between two looks at the curves."""
        self._objective, self._positive, self._val = task.objective, task.positive, task.val
        self.optimizer = Adam(
            network.model, network.group, lr=settings.lr, weight_decay=settings.weight_decay
        )
        weights = np.ones(task.classes) if class_weights is None else class_weights
        parts = {"train": task.train, "val": task.val, "test": plotted}
        self._parts = {}
        for name, part in parts.items():
            if part and len(part.nodes):
                view, own = (
                    network.context.into(part.nodes),
                    np.isin(part.nodes, network.partition.nodes),
                )
                shares = (weights[part.labels] / weights[part.labels].sum()).astype(np.float32)
                moved = [torch.from_numpy(a[own]).to(view.device) for a in (part.labels, shares)]
                self._parts[name] = (view, *moved, len(part.nodes))
        self._now = network.model.state_dict()
        self._best = {name: value.clone() for name, value in self._now.items()}
        self._memo: Memo = {}

    @property
    def epoch(self) -> int:
        """How many have been trained."""
        return len(self.curves.get("train_loss", []))

    @property
    def scores(self) -> list[float]:
        """The validation score of each epoch so far. Without any, the latest epoch is the best."""
        return self.curves.get(f"val_{self._objective}", [])

    @property
    def best_score(self) -> float:
        return self.scores[self.best_epoch - 1] if self.best_epoch and self.scores else -math.inf

    def run(self, epochs: int) -> None:
        """Train so many more epochs, and then bring the curves up to date."""
        started = time.perf_counter()
        for _ in range(epochs):
            points = self._epoch()
            for name in ("train_loss", "val_loss"):
                if not math.isfinite(points.get(name, 0)):
                    raise Diverged(f"{name} became {points[name]} at epoch {self.epoch + 1}")
            for name, value in points.items():
                self.curves.setdefault(name, []).append(value)
            if not self.scores or not self.scores[-1] <= self.best_score:
                self.best_epoch = self.epoch
                for name, weight in self._now.items():
                    self._best[name].copy_(weight)
        self.seconds += time.perf_counter() - started

    def best_weights(self) -> Arrays:
        return {name: value.cpu().numpy() for name, value in self._best.items()}

    def checkpoint(self) -> Arrays:
        """All that it takes to go on exactly. Dropout needs nothing: the epoch keys it."""
        return {
            **{name: tensor.cpu().numpy() for name, tensor in self._tensors().items()},
            **{f"curve/{name}": np.array(points) for name, points in self.curves.items()},
            "seconds": np.array(self.seconds),
            "precisions": np.array(sorted(self.precisions)),
        }

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(checkpoint[name]))
        self.curves = {
            name.removeprefix("curve/"): points.tolist()
            for name, points in checkpoint.items()
            if name.startswith("curve/")
        }
        self.best_epoch = int(np.argmax(self.scores)) + 1 if self.scores else self.epoch
        self.seconds = float(checkpoint["seconds"])
        self.precisions.update(checkpoint["precisions"].tolist())

    def _tensors(self) -> dict[str, Tensor]:
        groups = {"now": self._now, "best": self._best, "adam": self.optimizer.state}
        return {f"{group}/{name}": t for group in groups for name, t in groups[group].items()}

    def _epoch(self) -> dict[str, float]:
        network, points = self.network, {}
        for name, (view, labels, shares, size) in self._parts.items():
            with torch.set_grad_enabled(name == "train"):
                network.model.train(name == "train")
                logits = network.model(network.input, view.at(self.epoch + 1, self._memo)).float()
                loss = self.loss.of_nodes(logits, labels) @ shares
            if name == "train":
                self._memo.clear()
                loss.backward()
                self.optimizer.step()
            sums = torch.stack(
                [loss.detach().double(), (logits.argmax(1) == labels).sum().double()]
            )
            total, hits = network.group.sum_(sums).tolist()
            points |= {f"{name}_loss": total, f"{name}_accuracy": hits / size}
            if name == "val" and self._objective != "accuracy":
                whole = self.loss.probabilities(network.partition.assemble(logits, self._val.nodes))
                given = torch.from_numpy(self._val.labels).to(whole.device)
                predicted = Predicted(given, whole, whole.argmax(1), self._positive)
                points[f"val_{self._objective}"] = float(
                    METRICS[self._objective].compute(predicted)
                )
        return points
