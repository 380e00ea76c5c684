"""The trials of one study: which comes next, what came of each, and the conclusion."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from hpcgnn.data.cache import DataCache
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.recipes import SUITS
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import lookup
from hpcgnn.search.ensemble import ensemble_id, store_ensemble
from hpcgnn.search.pruning import Thresholds, prune_epoch, prune_thresholds
from hpcgnn.search.sampler import first_trials, next_trial
from hpcgnn.search.stored import best_trial
from hpcgnn.store.layout import Store
from hpcgnn.store.models import StoredModel, discard_unneeded
from hpcgnn.store.runs import finished_runs, read_runs
from hpcgnn.store.studies import Conclusion, StudyRecord, Trial, read_studies, write_study
from hpcgnn.task.task import make_task
from hpcgnn.train.result import Artifact, Steps, rises


class Trials:
    """Every change is saved at once, so a study that is killed goes on as if it had not been."""

    def __init__(self, spec: StudySpec, store: Store, data: DataCache) -> None:
        self.spec, self.budget = spec, spec.search.trials
        self.keep = frozenset[Artifact](["probabilities", "model"])
        if spec.is_pictured:
            self.keep |= {"embeddings"}
        self._store, self._data = store, data
        self._has_checked_rows = self._lacked_rows = False
        self.record = self._read()

    @property
    def spent(self) -> int:
        return self.record.spent(self.budget)

    @property
    def has_result(self) -> bool:
        return any(trial.state == "complete" for trial in self.record.trials[: self.budget])

    def refresh(self) -> None:
        """Read what other launches have done. Only the holder of the study's claim may."""
        self.record = self._read()
        if not self._has_checked_rows:
            self._reopen_trials_without_rows()

    def save(self) -> None:
        write_study(self._store, self.record)

    @cached_property
    def _first(self) -> list[Trial]:
        spec, task = self.spec, None
        if any(SUITS in recipe for recipe in spec.search.first or []):
            graph = self._data.load(spec.dataset)
            with suppress(HpcgnnError):  # the first trial then fails, and says why
                task = make_task(graph, spec.typical_run.settings, spec.seed)
        return first_trials(spec, task)

    def _read(self) -> StudyRecord:
        study_id = self.spec.study_id
        blank = StudyRecord(study_id=study_id, name=str(self.spec), space=self.spec.definition)
        return read_studies(self._store, study_id).get(study_id, blank)

    def _reopen_trials_without_rows(self) -> None:
        self._has_checked_rows = True
        complete = self.record.complete(len(self.record.trials))
        stored = finished_runs(self._store, (trial.run_id for trial in complete))
        for trial in complete:
            if trial.run_id not in stored:
                trial.state, self._lacked_rows = "asked", True
        if self._lacked_rows:
            self.save()

    def is_concluded(self) -> bool:
        """As by another launch, since this one was planned."""
        conclusion = None if self._lacked_rows else self.record.final_conclusion(self.budget)
        if conclusion is None:
            return False
        return finished_runs(self._store, conclusion.run_ids) == conclusion.run_ids

    def _known_to(self, number: int) -> int:
        """How many of the first trials must have ended before this one is drawn."""
        return 0 if number < len(self._first) else max(0, number + 1 - self.spec.search.parallel)

    def unfinished(self) -> Iterator[Trial]:
        """The trials that can run now, drawing new ones as the caller settles old ones."""
        trials = self.record.trials
        for number in range(self.budget):
            if number < len(trials) and trials[number].state != "asked":
                continue
            known = self._known_to(number)
            if self.record.spent(known) < known:
                return
            if number == len(trials):
                is_first = number < len(self._first)
                trials.append(
                    replace(self._first[number])
                    if is_first
                    else next_trial(self.spec, trials, known, len(self._first))
                )
                self.save()
            if trials[number].state == "asked":
                yield trials[number]

    def _run(self, trial: Trial) -> RunSpec:
        return self.spec.run(trial.model, trial.settings)

    def request(self, trial: Trial, name: str) -> RunRequest:
        return RunRequest(
            self._run(trial),
            keep=self.keep,
            thresholds=self._thresholds(trial),
            trial=f"{name} ({trial.model})" if self.spec.search.across_models else name,
        )

    def _thresholds(self, trial: Trial) -> Thresholds:
        """A round of boosting is no epoch, and a method's epochs are those of several models."""

        def kind(of: Trial) -> tuple[str, str | None]:
            return lookup(of.model).learner, of.settings.get("method")

        complete = self.record.complete(self._known_to(trial.number))
        complete = [other for other in complete if kind(other) == kind(trial)]
        return prune_thresholds(trial, complete, self._choice(complete), self.spec.search)

    def _choice(self, complete: list[Trial]) -> Trial | None:
        spec = self.spec
        return best_trial(complete, spec.validation, spec.search.tolerance) if complete else None

    def settle_from_store(self, trial: Trial) -> bool:
        settings = self._run(trial).settings
        columns = [f"val_{settings.objective}_curve", "val_score", "train_seconds", "parameters"]
        rows = read_runs(self._store, columns, among=[trial.run_id])
        self._store.set_damaged_aside()
        if rows.is_empty():
            return False
        curve, score, seconds, parameters = rows.row(0)
        steps = rises(curve)
        if settings.method != "plain":
            # A trial's score is its last step, and a method need not return its best stage.
            steps = [step for step in steps if step[0] < len(curve)] + [(len(curve), score)]
        self.settle(trial, steps, len(curve), seconds, parameters=parameters)
        return True

    def settle(
        self, trial: Trial, steps: Steps, epochs: int, seconds: float, *, parameters: int | None
    ) -> None:
        """Record how a trial ended. Only a run that finished has counted its `parameters`.

        Another launch may have trained the run, wholly or in part, without this study's checks.
        They are applied to its curve here, so that what the store holds changes no outcome.
        """
        # Curves are stored in float32.
        steps = [(epoch, float(np.float32(score))) for epoch, score in steps]
        pruned_at = prune_epoch(steps, epochs, self._thresholds(trial))
        if pruned_at is None and parameters is not None:
            trial.state, trial.parameters = "complete", parameters
        else:
            trial.state = "pruned"
        trial.epochs_run = pruned_at or epochs
        trial.steps = [step for step in steps if step[0] <= trial.epochs_run]
        trial.train_seconds = seconds * trial.epochs_run / epochs
        self.save()

    def conclude(self) -> list[RunSpec]:
        """Store the conclusion, or return the runs that the ensemble still needs."""
        if lacking := [run for run in self._top() if not self._can_join_ensemble(run)]:
            return lacking
        self._store_conclusion(self._top(), is_interim=False)
        discard_unneeded(self._store, {trial.run_id for trial in self.record.trials})
        return []

    def conclude_for_now(self) -> None:
        """From the finished trials. Nothing is discarded, and no later trial depends on it."""
        if self.is_concluded() or not self.has_result:
            return
        if self.spent < self.budget or self.conclude():
            top = list(filter(self._can_join_ensemble, self._top()))
            self._store_conclusion(top, is_interim=True)

    def _top(self) -> list[RunSpec]:
        return list(map(self._run, self.record.complete(self.budget)[: self.spec.search.ensemble]))

    def _can_join_ensemble(self, run: RunSpec) -> bool:
        return StoredModel(self._store, run).has("probabilities")

    def _store_conclusion(self, top: list[RunSpec], *, is_interim: bool) -> None:
        members = store_ensemble(top, self._store, self._data) if top else []
        choice = self._choice(self.record.complete(self.budget))
        self.record.conclude(
            Conclusion(
                budget=self.budget,
                choice=choice.run_id if choice else None,
                ensemble=ensemble_id(members) if members else None,
                members=[member.run_id for member in members],
                candidates=[run.run_id for run in top],
                is_interim=is_interim,
            )
        )
        self.save()
