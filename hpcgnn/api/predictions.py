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
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path
from hpcgnn.learners.calibrated import Calibrated
from hpcgnn.learners.ensemble import Ensemble
from hpcgnn.predict.choice import Choice, FinishedRun
from hpcgnn.predict.disputes import Disputes
from hpcgnn.predict.files import TABLE_SUFFIXES, check_target, write_table, write_weights
from hpcgnn.predict.models import ModelSource
from hpcgnn.predict.summary import describe_evaluation, summarise
from hpcgnn.predict.table import named_columns, prediction_table
from hpcgnn.registry import settings_in_use
from hpcgnn.store.layout import Store
from hpcgnn.store.models import StoredModel
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.task.calibration import Calibration, fixed_thresholds
from hpcgnn.task.evaluation import Evaluation, evaluate
from hpcgnn.task.splits import FOLDS, fold_split
from hpcgnn.task.task import Rerun, make_task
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
        threshold: float | None = None,
        on_event: OnEvent = ignore,
    ) -> None:
        """With `refit`, the chosen models are trained again on all labels.

        A `threshold` is the probability from which the rare class is predicted.
        """
        self._data, store, self._on_event = DataCache.default(), Store.at(out), on_event
        self._dataset = self._data.find(dataset)
        self.choice = Choice.find(store, self._data, self._dataset, seed)
        if not self._data.holds(self._dataset):
            fetch_datasets([dataset], on_event=on_event)
        self.graph, self._run = self._data.load(self._dataset), self.choice.members[0].run
        self._task = make_task(self.graph, self._run.settings, self._run.seed)
        self._refit = refit
        self._thresholds = None if threshold is None else fixed_thresholds(self._task, threshold)
        self._source = ModelSource(RunEnvironment(store, self._data), on_event)

    @cached_property
    def evaluation(self) -> Evaluation:
        """The scores of the very models that predict, or with `refit` of those that they repeat."""
        model, test = self._validated, self._task.test_of(self.graph)
        return evaluate(self._task, test, model.model.probabilities, model.calibration)

    def summary(self) -> str:
        """What predicts, how well, and from which probability it predicts a rare class."""
        return summarise(
            self.choice,
            self.evaluation,
            self._validated.calibration,
            self.graph.class_names,
            trained_again=sum(model.run.rerun is not None for model in self._members),
            is_refitted=self._refit,
        )

    def model(self) -> Calibrated:
        """All that predicts as one fitted model, which can be saved or given another graph."""
        if self._refit:
            return self._refitted(with_weights=True)
        return self._calibrated(
            self._source.obtain(self.choice.members, "split", with_weights=True)
        )

    def predictions(self, *, probabilities: bool = False, embeddings: bool = False) -> pl.DataFrame:
        """A row for each node. Embeddings are those of the best single network."""
        fitted = self._refitted(with_weights=False) if self._refit else self._validated
        split = fold_split(self.graph, self._run.seed, None) if self._refit else self._task.split
        codes = (self.graph.labels == UNLABELLED).astype(int)
        for code, nodes in enumerate(split, start=2):
            codes[nodes] = code
        frame = self._verdicts(fitted.probabilities, fitted.predictions).with_columns(
            split=pl.Series(["unused", "unlabelled", *split._fields]).gather(codes)
        )
        if probabilities:
            frame = frame.hstack(named_columns("p", self.graph.class_names, fitted.probabilities))
        if embeddings:
            single = self._single(self.choice.network or self.choice.members[0])
            vectors = single.loaded.embeddings(self.graph)
            frame = frame.hstack(named_columns("embedding", range(vectors.shape[1]), vectors))
        return frame

    def disputed_labels(self) -> pl.DataFrame:
        """The given labels that out-of-fold predictions dispute, the surest case first."""
        nodes, posterior, rivals, _ = self._disputes
        given = self.graph.labels[nodes]
        return self._verdicts(posterior, rivals)[nodes].with_columns(
            label=pl.Series(self.graph.class_names).gather(given),
            label_probability=pl.Series(posterior[nodes, given], dtype=pl.Float32),
        )

    def noise_rate(self) -> float | None:
        """The share of the given labels that seem wrong, or None if the models cannot tell."""
        return self._disputes.noise_rate

    @property
    def network(self) -> FinishedRun:
        """The run whose weights are exported."""
        if self.choice.network is None:
            raise HpcgnnError(
                f"The store holds no neural network for {self._dataset.name}, and so no weights."
            )
        return self.choice.network

    def weights(self) -> dict[str, np.ndarray]:
        """The best single network's, under the names and in the shapes of PyG's layers."""
        return self._single(self.network).state()["weights"]

    def save(self, table: pl.DataFrame, to: Path | str, *, force: bool = False) -> None:
        """Write predictions or disputed labels as CSV, TSV or Parquet.

        Only with `force` does it replace a file that hpcgnn did not write, or that was edited.
        """
        write_table(table, user_path(to), force=force, on_event=self._on_event)

    def save_weights(self, to: Path | str, *, force: bool = False) -> None:
        """As a safetensors file, whose metadata names the model, its settings and the classes."""
        run = self.network.run
        metadata = {
            "model": run.model,
            "settings": json.dumps(science(settings_in_use(run.model, run.settings))),
            "classes": json.dumps(self.graph.class_names),
        }
        write_weights(self.weights(), metadata, user_path(to), force=force)

    @cached_property
    def _members(self) -> list[StoredModel]:
        return self._source.obtain(self.choice.members, "split")

    @cached_property
    def _disputes(self) -> Disputes:
        labels, members = self.graph.labels, self.choice.members[:_MEMBERS_OF_A_FOLD]
        out_of_fold = np.zeros((len(labels), len(self.graph.class_names)))
        for fold in range(FOLDS):
            held_out = fold_split(self.graph, self._run.seed, fold).test
            models = self._source.obtain(members, fold)
            out_of_fold[held_out] = Ensemble(models).probabilities[held_out]
        return Disputes.find(labels, out_of_fold)

    @cached_property
    def _validated(self) -> Calibrated:
        return self._calibrated(self._members)

    def _calibrated(self, members: list[StoredModel]) -> Calibrated:
        ensemble = Ensemble.of(self._task, members)
        is_weighted = any(member.run.settings.class_weights != "none" for member in members)
        calibration = Calibration.fit(
            self._task, ensemble.probabilities, is_weighted=is_weighted, thresholds=self._thresholds
        )
        return Calibrated(ensemble, calibration)

    def _refitted(self, *, with_weights: bool) -> Calibrated:
        """These models have no validation nodes, so they borrow the calibration."""
        refitted = self._source.obtain(self.choice.members, "all", with_weights=with_weights)
        ensemble = Ensemble.of(self._task, self._members, refitted)
        return Calibrated(ensemble, self._validated.calibration)

    def _single(self, finished: FinishedRun) -> StoredModel:
        labels: Rerun = "all" if self._refit else "split"
        (model,) = self._source.obtain([finished], labels, with_weights=True)
        if model.run.rerun == "split":
            task = make_task(self.graph, model.run.settings, model.run.seed)
            own = describe_evaluation(evaluate(task, task.test_of(self.graph), model.probabilities))
            self._on_event(Notice(f"{model.run} was trained again for its weights ({own})."))
        return model

    def _verdicts(self, probabilities: np.ndarray, predictions: np.ndarray) -> pl.DataFrame:
        ids = self._data.node_ids(self._dataset)
        return prediction_table(ids, self.graph.class_names, probabilities, predictions)


def predict(
    dataset: str,
    *,
    to: Path | str | None = None,
    out: Path | str = "results",
    refit: bool = False,
    probabilities: bool = False,
    threshold: float | None = None,
    embeddings: bool = False,
    force: bool = False,
) -> pl.DataFrame:
    """Each node's `id`, `prediction`, `probability` and `split`. `Predictor` offers the rest."""
    if to is not None:
        check_target(user_path(to), TABLE_SUFFIXES, force=force)
    predictor = Predictor(dataset, out=out, refit=refit, threshold=threshold)
    predictions = predictor.predictions(probabilities=probabilities, embeddings=embeddings)
    if to is not None:
        predictor.save(predictions, to, force=force)
    return predictions
