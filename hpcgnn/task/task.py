"""What a seed and the settings make of a graph: the problem that a learner is given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from hpcgnn.data.graph import UNLABELLED, FeatureMatrix, Graph
from hpcgnn.errors import HpcgnnError
from hpcgnn.task.metrics import METRICS, Predicted
from hpcgnn.task.noise import add_feature_noise, flip_labels
from hpcgnn.task.splits import SPLITS, Split, fold_split

if TYPE_CHECKING:
    from hpcgnn.train.settings import Settings

Rerun = Literal["split", "all"] | int
"""The labels on which a finished run is trained again for predictions: those of its own training
nodes, all of them, or all but one fold. A rerun is no result, and stores only artifacts."""


class Labelled(NamedTuple):
    nodes: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    graph: Graph
    """Its labels have their noise, and only training and validation nodes have one."""
    split: Split
    seed: int
    objective: str
    feature_noise: float

    @property
    def classes(self) -> int:
        return len(self.graph.class_names)

    @property
    def train(self) -> Labelled:
        return Labelled(self.split.train, self.graph.labels[self.split.train])

    @property
    def val(self) -> Labelled:
        return Labelled(self.split.val, self.graph.labels[self.split.val])

    @cached_property
    def positive(self) -> int | None:
        """With two classes, the one that is rarer among the training labels."""
        if self.classes != 2:
            return None
        first, second = self.class_shares
        return int(second <= first)

    @cached_property
    def class_shares(self) -> np.ndarray:
        """Of the training labels."""
        return np.bincount(self.train.labels, minlength=self.classes) / len(self.train.labels)

    def with_training(self, nodes: np.ndarray, labels: np.ndarray) -> Self:
        """The task that trains on these labels, which a method may have corrected or made up.

        Validation nodes are never trained on, so any among `nodes` are left out.
        """
        nodes, labels = np.asarray(nodes), np.asarray(labels)
        if nodes.dtype == bool:
            nodes = np.flatnonzero(nodes)
        if nodes.shape != labels.shape or not np.isin(labels, range(self.classes)).all():
            raise HpcgnnError(f"Each training node needs one label from 0 to {self.classes - 1}.")
        known = np.full_like(self.graph.labels, UNLABELLED)
        known[nodes], known[self.split.val] = labels, self.val.labels
        train = np.setdiff1d(nodes, self.split.val)
        if not len(train):
            raise HpcgnnError("A method left no node to train on.")
        return replace(
            self, graph=replace(self.graph, labels=known), split=self.split._replace(train=train)
        )

    def without_validation(self) -> Self:
        """A model that is fitted on it keeps its last epoch."""
        return replace(self, split=self.split._replace(val=self.split.val[:0]))

    def class_weights(self, kind: str) -> np.ndarray | None:
        """Balanced weights give each class the same total in the loss, and average 1 a node."""
        if kind == "none":
            return None
        shares = self.class_shares
        return 1 / (np.count_nonzero(shares) * np.where(shares > 0, shares, 1))

    def features(self, nodes: np.ndarray | None = None) -> FeatureMatrix:
        """The features of all nodes or some sorted ones, with noise that each call draws anew."""
        return add_feature_noise(self.graph.features, self.feature_noise, self.seed, nodes)

    def score(self, labels: np.ndarray, probabilities: np.ndarray) -> float:
        """The objective, for some nodes' labels and their probabilities."""
        predicted = Predicted(labels, probabilities, probabilities.argmax(axis=1), self.positive)
        return float(METRICS[self.objective].compute(predicted))

    def test_of(self, graph: Graph) -> Labelled:
        """The test nodes with their labels in the graph that the task was made from."""
        return Labelled(self.split.test, graph.labels[self.split.test])


def make_task(graph: Graph, settings: "Settings", seed: int, rerun: Rerun | None = None) -> Task:
    if rerun is None or rerun == "split":
        draw, sizes = SPLITS[settings.split]
        split = draw(graph, seed, *(getattr(settings, name) for name in sizes))
    else:
        split = fold_split(graph, seed, None if rerun == "all" else rerun)
    known = np.concatenate([split.train, split.val])
    labels = np.full_like(graph.labels, UNLABELLED)
    labels[known] = flip_labels(
        graph,
        known if settings.label_noise_on_val else split.train,
        probability=settings.label_noise,
        kind=settings.label_noise_kind,
        seed=seed,
    )[known]
    metric = METRICS[settings.objective]
    if rerun is None and metric.ranks and len(np.unique(labels[split.val])) < 2:
        raise HpcgnnError(
            f"All validation nodes have one class, so {metric.title} cannot choose an epoch. "
            "Use split=stratified, or another objective."
        )
    task = Task(
        graph=replace(graph, labels=labels),
        split=split,
        seed=seed,
        objective=settings.objective,
        feature_noise=settings.feature_noise,
    )
    return task.without_validation() if stops_at_best_epoch(settings, rerun) else task


def stops_at_best_epoch(settings: "Settings", rerun: Rerun | None) -> bool:
    """Such a rerun is not validated. A method gives the same model only by repeating all it did."""
    return rerun is not None and (rerun != "split" or settings.method == "plain")
