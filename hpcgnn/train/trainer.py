"""A network in training. An epoch reads nothing back from its device, so a GPU can replay it."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpcgnn.kernels.dropout import DropoutKeys
from hpcgnn.kernels.update import copy_if
from hpcgnn.nn.context import GraphContext
from hpcgnn.task.metrics import METRICS, Predicted
from hpcgnn.task.task import Labelled, Task
from hpcgnn.train import replay
from hpcgnn.train.adam import Adam
from hpcgnn.train.averaging import WeightAverage
from hpcgnn.train.backward import scalar_with
from hpcgnn.train.consistency import Consistency
from hpcgnn.train.losses import Loss
from hpcgnn.train.network import Network
from hpcgnn.train.result import Diverged
from hpcgnn.train.settings import Settings
from hpcgnn.train.weights import Arrays, load_arrays, to_arrays

_WINDOW = 256
"""The most epochs whose dropout keys and scores the device holds at once."""
_SECONDS_BETWEEN_LOOKS = 0.1


class _Part(NamedTuple):
    """Training, validation or test, as far as this worker owns its nodes."""

    view: GraphContext
    rows: Tensor
    """Their places among the worker's rows."""
    labels: Tensor
    shares: Tensor
    """Each node's share of the mean loss."""
    sums: Tensor
    """Where an epoch leaves the loss and the number of right answers."""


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
        self.network, self.loss, self._task = network, loss, task
        self.optimizer = Adam(
            network.flat, network.group, lr=settings.lr, weight_decay=settings.weight_decay
        )
        self.best_epoch, self.seconds, self.precisions = 0, 0.0, {network.precision}
        self.stride = 1
        """The epochs that are worth running between two looks at the curves."""
        self.validate_every = settings.validation_interval
        self._first_and_last = 1, settings.epochs
        self._is_warm = False
        self._replays: list[replay.Phase] = []

        given = {"train": task.train, "val": task.val, "test": plotted}
        parts = {name: part for name, part in given.items() if part and len(part.nodes)}
        names = [f"{part}_{curve}" for part in parts for curve in ("loss", "accuracy")]
        self._objective = f"val_{task.objective}"
        if "val" in parts and self._objective not in names:
            names.append(self._objective)
        self.curves: dict[str, list[float]] = {name: [] for name in names}

        # The rest lies on the device. A row has each curve's point, and whether its epoch is best.
        self._row = self._moved(np.zeros(1, np.int64))
        self._rows = self._moved(np.zeros((_WINDOW, len(names) + 1)))
        self._points = self._moved(np.zeros(len(names) + 1))
        self._sums = self._moved(np.zeros((len(parts), 2)))
        self._means = self._points[: self._sums.numel()].view_as(self._sums)
        self._sizes = self._moved(np.array([[1.0, len(part.nodes)] for part in parts.values()]))
        self._best_score = self._moved(np.array(-np.inf))
        self._best = {dtype: flat.clone() for dtype, flat in network.flat.flats.items()}
        self._score = self._moved(np.array(np.nan))
        if "val" in parts:
            self._score = self._points[names.index(self._objective)]
        self._val_labels = self._moved(task.val.labels)
        self._keys = DropoutKeys(network.dropout_seed, self._row, _WINDOW)
        self._average = self._consistency = None
        if settings.weight_average:
            self._average = WeightAverage(network.flat, settings.weight_average)
        if settings.consistency:
            self._consistency = Consistency(network, loss, settings.consistency, self._keys)
        weights = np.ones(task.classes) if class_weights is None else class_weights
        self._parts = {
            name: self._part(part, weights, sums)
            for (name, part), sums in zip(parts.items(), self._sums, strict=True)
        }

    @property
    def epoch(self) -> int:
        """How many have been trained."""
        return len(self.curves["train_loss"])

    @property
    def scores(self) -> list[float]:
        """The validation score of each epoch so far. Without any, the latest epoch is the best."""
        return self.curves.get(self._objective, [])

    @property
    def best_score(self) -> float:
        return self.scores[self.best_epoch - 1] if self.best_epoch and self.scores else -math.inf

    def run(self, epochs: int) -> None:
        """Train so many more epochs, and then bring the curves up to date."""
        network, started, last = self.network, time.perf_counter(), self.epoch + epochs
        can_replay = network.can_replay and self.loss.can_replay
        with network.running(), replay.on_capture_stream(network.group.device):
            while self.epoch < last:
                count = min(last - self.epoch, _WINDOW)
                # The first epoch builds the constants and compiles the kernels.
                if can_replay and not self._is_warm:
                    count, self._is_warm = 1, True
                elif can_replay and not self._replays:
                    self._capture()
                self._run_window(count)
        seconds = time.perf_counter() - started
        self.seconds += seconds
        if self._replays:
            network.memo.clear()
            self.stride = max(1, min(int(_SECONDS_BETWEEN_LOOKS * epochs / seconds), _WINDOW))

    def release(self) -> None:
        """Free the memory that replaying holds, and leave the model as it was last validated."""
        self._replays = []
        if self._average:
            self.network.memo.clear()
            self._average.apply()

    def best_weights(self) -> Arrays:
        return to_arrays(self.network.flat.named(self._best))

    def checkpoint(self) -> Arrays:
        """All that it takes to go on exactly. Dropout needs nothing: the epoch keys it."""
        return {
            **{f"now/{name}": weight for name, weight in self.network.weights().items()},
            **to_arrays(self._tensors()),
            **{f"curve/{name}": np.array(points) for name, points in self.curves.items()},
            "seconds": np.array(self.seconds),
            "precisions": np.array(sorted(self.precisions)),
        }

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        self.network.load({name.removeprefix("now/"): array for name, array in checkpoint.items()})
        load_arrays(self._tensors(), checkpoint)
        self.curves = {name: checkpoint[f"curve/{name}"].tolist() for name in self.curves}
        is_scored = self.scores and not math.isnan(self.scores[-1])
        self.best_epoch = int(np.argmax(self.scores)) + 1 if is_scored else self.epoch
        self._best_score.fill_(self.best_score)
        if self.epoch:
            self._points[:-1] = self._moved(np.array([c[-1] for c in self.curves.values()]))
        self.seconds = float(checkpoint["seconds"])
        self.precisions.update(checkpoint["precisions"].tolist())
        if self._consistency:
            with self.network.running(), self._validated_weights():
                self._consistency.aim()
            self.network.memo.clear()

    def _step(self) -> None:
        self._row += 1
        train, consistency = self._parts["train"], self._consistency
        logits = self.network.forward(
            consistency.view if consistency else train.view, training=True
        )
        labelled = logits.index_select(0, train.rows) if consistency else logits
        outputs, gradients = [labelled], [self._assess(train, labelled, with_gradient=True)]
        if consistency:
            outputs, gradients = [*outputs, logits], [*gradients, consistency.gradient(logits)]
        self.network.memo.clear()
        scalar_with(gradients, of=outputs).backward()
        self.optimizer.step()
        if self._average:
            self._average.update()

    def _validate(self) -> None:
        with self._validated_weights():
            self._score_weights()
        if self.validate_every > 1:
            self.network.memo.clear()  # a replayed step cannot count on a validation before it

    def _skip_validation(self) -> None:
        """Record the step's own points, beside those of the last validation."""
        torch.div(self.network.group.sum_(self._sums[0]), self._sizes[0], out=self._means[0])
        self._points[-1] = 0
        self._rows.index_copy_(0, self._row, self._points[None])

    @contextmanager
    def _validated_weights(self) -> Iterator[None]:
        if not self._average:
            yield
            return
        with self._average.in_use():
            yield
        self.network.memo.clear()

    @torch.no_grad()
    def _score_weights(self) -> None:
        """Score the new weights, and keep them if they are the best. Repeating it does no harm."""
        network, task = self.network, self._task
        of_all, logits = self._consistency.aim() if self._consistency else None, {}
        for name, part in self._parts.items():
            if name != "train":
                logits[name] = (
                    network.forward(part.view)
                    if of_all is None
                    else of_all.index_select(0, part.rows)
                )
                self._assess(part, logits[name])
        torch.div(network.group.sum_(self._sums), self._sizes, out=self._means)
        if "val" in logits and task.objective != "accuracy":
            whole = network.partition.assemble(
                logits["val"][:, : task.classes].float(), task.split.val
            )
            probabilities = self.loss.probabilities(whole)
            predicted = Predicted(self._val_labels, probabilities, whole.argmax(1), task.positive)
            self._score.copy_(METRICS[task.objective].compute(predicted))
        # An undefined score makes each epoch the best in turn.
        is_best = torch.logical_not(self._score <= self._best_score, out=self._points[-1])
        torch.fmax(self._best_score, self._score, out=self._best_score)
        for dtype, best in self._best.items():
            copy_if(is_best, network.flat.flats[dtype], best)
        self._rows.index_copy_(0, self._row, self._points[None])

    def _assess(self, part: _Part, logits: Tensor, *, with_gradient: bool = False) -> Tensor | None:
        terms, gradient = self.loss.assess(
            logits.detach(), part.labels, part.shares, self._task.classes, with_gradient
        )
        torch.sum(terms, dim=1, out=part.sums)
        return gradient

    def _capture(self) -> None:
        """A step reuses the activations of the validation before it, so that is captured first."""
        self.network.memo.clear()
        validate, step = replay.capture(self._validate, self._step)
        if self.validate_every == 1:
            validate()
        self._replays = [step, validate]

    def _run_window(self, count: int) -> None:
        self._keys.prepare(epochs := range(self.epoch + 1, self.epoch + 1 + count))
        self._row.fill_(-1)
        step, validate = self._replays or (self._step, self._validate)
        for epoch in epochs:
            step()
            if epoch % self.validate_every == 0 or epoch in self._first_and_last:
                validate()
            else:
                self._skip_validation()
        for *row, is_best in self._rows[:count].tolist():
            points = dict(zip(self.curves, row, strict=True))
            for name in ("train_loss", "val_loss"):
                if not math.isfinite(points.get(name, 0)):
                    raise Diverged(f"{name} became {points[name]} at epoch {self.epoch + 1}")
            for name, value in points.items():
                self.curves[name].append(value)
            if is_best:
                self.best_epoch = self.epoch

    def _part(self, part: Labelled, class_weights: np.ndarray, sums: Tensor) -> _Part:
        weights = class_weights[part.labels]
        shares = (weights / weights.sum()).astype(np.float32)
        is_own = np.isin(part.nodes, self.network.partition.nodes)
        view = self.network.context.into(part.nodes).keyed(self._keys)
        rows = self._moved(self.network.partition.rows_of(part.nodes))
        return _Part(
            view, rows, self._moved(part.labels[is_own]), self._moved(shares[is_own]), sums
        )

    def _tensors(self) -> dict[str, Tensor]:
        groups = {"best": self.network.flat.named(self._best), "adam": self.optimizer.state}
        groups |= {"average": self._average.state} if self._average else {}
        return {f"{group}/{name}": t for group in groups for name, t in groups[group].items()}

    def _moved(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.network.group.device)
