"""Defaults that follow the data: a user's own split, and what rare classes need."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.graph import TEST, TRAIN, UNLABELLED, VAL
from hpcgnn.data.info import Dataset
from hpcgnn.task.splits import rare_classes
from hpcgnn.train.settings import describe_settings

_FOR_RARE_CLASSES = {"objective": "average_precision"}

# With fewer labels than these, a class may get no validation node, and then cannot be ranked.
_FEWEST_IF_STRATIFIED, _FEWEST_IF_RANDOM = 5, 30

ReadLabels = Callable[[Dataset], tuple[np.ndarray, np.ndarray]]
"""Gives a dataset's `Graph.labels` and `Graph.given_splits`."""


class Default(NamedTuple):
    value: Any
    reason: str


class DataDefaults:
    """Built-in datasets are benchmarks: they keep their published protocol and are never read."""

    def __init__(self, dataset: Dataset, read_labels: ReadLabels) -> None:
        self._dataset, self._read_labels = dataset, read_labels
        self._by_split: dict[tuple[str, int | None], dict[str, Default]] = {}

    def settle(self, settings: Mapping[str, Any], seed: int = 0) -> dict[str, Default]:
        """What the data suggests for a run with these settings, whether or not they leave room."""
        if self._dataset.origin == "built-in":
            protocol = CATALOGUE[self._dataset.name].protocol
            reason = "its authors publish scores that way"
            return {name: Default(value, reason) for name, value in protocol.items()}
        splits = self._dataset.size.given_splits
        is_usable = splits > 0 and self._has_all_parts
        kind = settings.get("split", "given" if is_usable else "stratified")
        # One given split's training nodes may be another's test nodes, so each decides for itself.
        key = kind, seed % splits if splits and kind == "given" else None
        if key not in self._by_split:
            self._by_split[key] = self._for_rare_classes(*key)
        own = {"split": Default("given", "it has a split of its own")} if is_usable else {}
        if self._dataset.size.is_directed:
            own["direction"] = Default("both", "its edges are directed")
        return self._by_split[key] | own

    def for_best_of_all(self) -> dict[str, Default]:
        """What a search across models gets too. Elsewhere a model stays as its paper has it."""
        size = self._dataset.size
        if not (size.is_weighted or size.edge_types or size.is_directed):
            return {}
        return {"degree_features": Default(True, "its edges have weights, types or directions")}

    def values(self, seed: int = 0) -> dict[str, Any]:
        """The settings of a run that asks for nothing."""
        return {name: default.value for name, default in self.settle({}, seed).items()}

    def explain(self, defaults: Mapping[str, Default]) -> list[str]:
        by_reason: dict[str, dict[str, Any]] = {}
        for name, (value, reason) in defaults.items():
            by_reason.setdefault(reason, {})[name] = value
        return [
            f"{self._dataset.name} gets {describe_settings(values)} by default, because {reason}."
            for reason, values in by_reason.items()
        ]

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self._read_labels(self._dataset)

    @cached_property
    def _has_all_parts(self) -> bool:
        labels, splits = self._arrays
        codes = splits[:, labels != UNLABELLED]
        return all((codes == part).any(axis=1).all() for part in (TRAIN, VAL, TEST))

    def _for_rare_classes(self, kind: str, split: int | None) -> dict[str, Default]:
        """Of a given split, only the training and validation labels are read."""
        labels, splits = self._arrays
        is_known = labels != UNLABELLED
        if split is None:
            counts = np.bincount(known := labels[is_known])
            fewest = _FEWEST_IF_STRATIFIED if kind == "stratified" else _FEWEST_IF_RANDOM
            can_rank = int((counts >= fewest).sum()) > 1
        else:
            is_val, is_train = (is_known & (splits[split] == part) for part in (VAL, TRAIN))
            counts = np.bincount(known := labels[is_val | is_train])
            can_rank = len(np.unique(labels[is_val])) > 1
        # Only the classes that occur here count: others may be known from test labels alone.
        classes, codes = np.unique(known, return_inverse=True)
        if not rare_classes(codes, len(classes)).any():
            return {}
        share = counts[classes].min() / len(known)
        which = "labels" if split is None else "training and validation labels"
        reason = f"its rarest class has {share:.1%} of the {which}"
        values = {"split": "stratified"} | (_FOR_RARE_CLASSES if can_rank else {})
        return {name: Default(value, reason) for name, value in values.items()}
