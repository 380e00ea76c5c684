"""Predicting every node's class with the best that a store holds for a dataset."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from hpcgnn.api.datasets import fetch_datasets
from hpcgnn.cluster.events import Notice, OnEvent, ignore
from hpcgnn.data.cache import DataCache
from hpcgnn.data.graph import UNLABELLED
from hpcgnn.files import user_path
from hpcgnn.plan.request import Artifact, RunRequest
from hpcgnn.plan.spec import Rerun
from hpcgnn.predict.choice import Choice, choose
from hpcgnn.predict.disputes import disputed_nodes
from hpcgnn.predict.files import TABLE_SUFFIXES, check_target, write_table, write_weights
from hpcgnn.predict.outputs import Arrays, Outputs, rerun
from hpcgnn.registry import settings_in_use
from hpcgnn.store.layout import Store
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.task.splits import FOLDS, fold_split
from hpcgnn.task.task import make_task
from hpcgnn.train.settings import science

_MEMBERS_OF_A_FOLD = 3


class Predictor:
    """Each method trains what the store lacks for it, and keeps that for the next time."""

    def __init__(
        self,
        dataset: str,
        *,
        out: Path | str = "results",
        seed: int | None = None,
        refit: bool = False,
        on_event: OnEvent = ignore,
    ) -> None:
        """With `refit`, the chosen models are trained again on all labels."""
        self._data, store, self._on_event = DataCache.default(), Store.at(out), on_event
        self._dataset = self._data.find(dataset)
        self.choice: Choice = choose(store, self._dataset, seed)
        if not self._data.holds(self._dataset):
            fetch_datasets([dataset], on_event=on_event)
        self._graph, self._best = self._data.load(self._dataset), self.choice.members[0]
        self._labels: Rerun = "all" if refit else "split"
        self._outputs = Outputs(RunEnvironment(store, self._data), on_event)

    def predictions(self, *, embeddings: bool = False) -> pl.DataFrame:
        """A row for each node. Embeddings are those of the best single model."""
        vectors = self._of_best("node_embeddings")["embeddings"] if embeddings else None
        probabilities = self._outputs.probabilities(self.choice.members, self._labels)
        rerun = None if self._labels == "split" else self._labels
        task = make_task(self._graph, self._best.run.settings, self._best.run.seed, rerun)
        parts = ["unused", "unlabelled", *task.split._fields]
        codes = (self._graph.labels == UNLABELLED).astype(int)
        for code, nodes in enumerate(task.split, start=2):
            codes[nodes] = code
        frame = self._verdicts(probabilities).with_columns(split=pl.Series(parts).gather(codes))
        if vectors is None:
            return frame
        names = [f"embedding_{channel}" for channel in range(vectors.shape[1])]
        return frame.hstack(pl.DataFrame(vectors, schema=names, orient="row"))

    def disputed_labels(self) -> pl.DataFrame:
        """The given labels that out-of-fold predictions dispute, the surest case first."""
        labels, members = self._graph.labels, self.choice.members[:_MEMBERS_OF_A_FOLD]
        keep: frozenset[Artifact] = frozenset(["probabilities"])
        self._outputs.secure([RunRequest(rerun(m, f), keep) for f in range(FOLDS) for m in members])
        probabilities = np.zeros((len(labels), len(self._classes)))
        for fold in range(FOLDS):
            held_out = fold_split(self._graph, self._best.run.seed, fold).test
            probabilities[held_out] = self._outputs.probabilities(members, fold)[held_out]
        nodes = disputed_nodes(labels, probabilities)
        return self._verdicts(probabilities)[nodes].with_columns(
            label=self._classes.gather(labels[nodes]),
            label_probability=pl.Series(probabilities[nodes, labels[nodes]], dtype=pl.Float32),
        )

    def weights(self) -> Arrays:
        """The best single model's, under the names and in the shapes of PyG's layers."""
        return self._of_best("weights")

    def save(self, table: pl.DataFrame, to: Path | str, *, force: bool = False) -> None:
        """Write predictions or disputed labels as CSV, TSV or Parquet.

        Only with `force` does it replace a file that hpcgnn did not write, or that was edited.
        """
        if changed := write_table(table, path := user_path(to), force=force):
            text = (
                f"In {path.name}, {changed:,} values that a spreadsheet would run as formulas have "
                "an apostrophe in front. A Parquet file has them as they are."
            )
            self._on_event(Notice(text))

    def save_weights(self, to: Path | str, *, force: bool = False) -> None:
        """As a safetensors file, whose metadata names the model, its settings and the classes."""
        run = self._best.run
        metadata = {
            "model": run.model,
            "settings": json.dumps(science(settings_in_use(run.model, run.settings))),
            "classes": json.dumps(self._graph.class_names),
        }
        write_weights(self.weights(), metadata, user_path(to), force=force)

    @cached_property
    def _classes(self) -> pl.Series:
        return pl.Series(self._graph.class_names)

    def _verdicts(self, probabilities: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "id": self._data.node_ids(self._dataset),
                "prediction": self._classes.gather(probabilities.argmax(axis=1)),
                "probability": probabilities.max(axis=1).astype(np.float32),
            }
        )

    def _of_best(self, kind: Artifact) -> Arrays:
        run = rerun(self._best, self._labels)
        self._outputs.secure([RunRequest(run, frozenset(["probabilities", "weights", kind]))])
        return self._outputs.read(run, kind)


def predict(
    dataset: str,
    *,
    to: Path | str | None = None,
    out: Path | str = "results",
    refit: bool = False,
    embeddings: bool = False,
    force: bool = False,
) -> pl.DataFrame:
    """Each node's `id`, `prediction`, `probability` and `split`. `Predictor` offers the rest."""
    if to is not None:
        check_target(user_path(to), TABLE_SUFFIXES, force=force)
    predictor = Predictor(dataset, out=out, refit=refit)
    predictions = predictor.predictions(embeddings=embeddings)
    if to is not None:
        predictor.save(predictions, to, force=force)
    return predictions
