"""Gradient-boosted trees on a node's features and its neighbours' aggregates, by LightGBM."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch  # before LightGBM, which then finds the OpenMP runtime that torch brings

# isort: split
import lightgbm

from hpcgnn.data.graph import Graph
from hpcgnn.learners.aggregates import Aggregates
from hpcgnn.learners.base import State, Trained, check_features
from hpcgnn.nn.relations import Relations
from hpcgnn.registry import TreeCost
from hpcgnn.task.calibration import log_probabilities
from hpcgnn.task.streams import Stream
from hpcgnn.task.task import Task
from hpcgnn.train.hardware import tuned_process
from hpcgnn.train.loop import Control, train
from hpcgnn.train.result import History, Pruned, Suspended, Training
from hpcgnn.train.settings import Settings


@dataclass(frozen=True)
class Trees:
    model: str
    settings: Settings

    def fit(self, task: Task, control: Control | None = None) -> "FittedTrees | Pruned | Suspended":
        control, features = control or Control(), task.features()
        with tuned_process(self.settings.threads):
            aggregates = Aggregates.fit(task, features, self.settings)
            table = aggregates.table(task.graph, features)
            boosting = _Boosting(table, task, self.settings)
            if stopped := train(boosting, self.settings, control):
                return stopped
            text = boosting.booster.model_to_string(num_iteration=boosting.best_epoch)
            fitted = FittedTrees(features.shape[1], aggregates, lightgbm.Booster(model_str=text))
            probabilities = _predict(fitted.booster, table)
            embedded, last = control.embedded, _predict(boosting.booster, table[task.split.test])
            fitted.history = History(
                probabilities=probabilities,
                last_test_predictions=last.argmax(axis=1),
                embeddings=None if embedded is None else log_probabilities(probabilities[embedded]),
                training=Training(
                    curves=boosting.curves,
                    best_epoch=boosting.best_epoch,
                    train_seconds=boosting.seconds,
                    parameters=fitted.parameters,
                    device="cpu",
                    precision="fp64",
                    threads=torch.get_num_threads(),
                ),
            )
            return fitted


@dataclass(eq=False)
class FittedTrees(Trained):
    features: int
    aggregates: Aggregates
    booster: lightgbm.Booster

    @property
    def parameters(self) -> int:
        """A threshold for each split, and a value for each leaf."""
        return 2 * int(self.booster.feature_importance().sum()) + self.booster.num_trees()

    def predict_proba(self, graph: Graph) -> np.ndarray:
        check_features(graph, self.features)
        return _predict(self.booster, self.aggregates.table(graph, graph.features))

    def state(self) -> State:
        text = self.booster.model_to_string()
        return {"features": self.features, "aggregates": self.aggregates, "trees": text}

    @classmethod
    def from_state(cls, state: State) -> Self:
        booster = lightgbm.Booster(model_str=state["trees"])
        hops, own, spread, components, *rest = state["aggregates"]
        aggregates = Aggregates(hops, own, spread, components, *map(Relations.from_json, rest))
        return cls(state["features"], aggregates, booster)


class _Boosting:
    """Rounds of boosting as the training loop's epochs."""

    stride = validate_every = 1

    def __init__(self, table: np.ndarray, task: Task, settings: Settings) -> None:
        self.curves: dict[str, list[float]] = {}
        self.epoch, self.best_epoch, self.best_score, self.seconds = 0, 0, -math.inf, 0.0
        self._task, parameters = task, _parameters(task, settings)
        weights = task.class_weights(settings.class_weights)
        nodes, labels = task.train
        row_weights = None if weights is None else weights[labels]
        rows = lightgbm.Dataset(table[nodes], labels, weight=row_weights, params=parameters)
        self.booster = lightgbm.Booster(parameters, rows)
        if len(task.val.nodes):
            nodes, labels = task.val
            self.booster.add_valid(
                rows.create_valid(table[nodes], labels, params=parameters), "val"
            )

    @property
    def scores(self) -> list[float]:
        return self.curves.get(f"val_{self._task.objective}", [])

    def run(self, epochs: int) -> None:
        started = time.perf_counter()
        for _ in range(epochs):
            self.booster.update()
            self.epoch += 1
            points = self.booster.eval_train(self._points) + self.booster.eval_valid(self._points)
            for part, name, value, *_ in points:
                self.curves.setdefault(f"{part.removesuffix('ing')}_{name}", []).append(value)
            if not self.scores or not self.scores[-1] <= self.best_score:
                self.best_epoch = self.epoch
                self.best_score = self.scores[-1] if self.scores else -math.inf
        self.seconds += time.perf_counter() - started

    def checkpoint(self) -> dict[str, np.ndarray]:
        """LightGBM cannot save its random state, so an interrupted run repeats its rounds."""
        return {}

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        """Nothing was saved."""

    def _points(self, outputs: np.ndarray, rows: lightgbm.Dataset) -> list[tuple[str, float, bool]]:
        is_val = rows is not self.booster.train_set
        labels = (self._task.val if is_val else self._task.train).labels
        probabilities = _of_each_class(outputs)
        points = {
            "loss": -log_probabilities(probabilities[np.arange(len(labels)), labels]).mean(),
            "accuracy": np.mean(probabilities.argmax(axis=1) == labels),
        }
        if is_val:
            points[self._task.objective] = self._task.score(labels, probabilities)
        return [(name, float(value), name != "loss") for name, value in points.items()]


def _parameters(task: Task, settings: Settings) -> dict[str, Any]:
    classes = {"objective": "multiclass", "num_class": task.classes}
    return ({"objective": "binary"} if task.classes == 2 else classes) | {
        "learning_rate": settings.shrinkage,
        "num_leaves": settings.leaves,
        "min_data_in_leaf": min(settings.leaf_size, max(1, len(task.train.nodes) // 10)),
        "feature_fraction": settings.feature_fraction,
        "extra_trees": settings.random_splits,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "max_bin": TreeCost.BINS,
        "lambda_l2": 1.0,
        "metric": "none",
        "seed": Stream.DROPOUT.key(task.seed) % 2**31,
        "num_threads": torch.get_num_threads(),
        # These two make the trees the same on any number of threads.
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }


def _predict(booster: lightgbm.Booster, table: np.ndarray) -> np.ndarray:
    if not len(table):
        return np.zeros((0, 2))
    return _of_each_class(np.asarray(booster.predict(table, num_threads=torch.get_num_threads())))


def _of_each_class(outputs: np.ndarray) -> np.ndarray:
    """With two classes, LightGBM gives the second one's probability alone."""
    return np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs
