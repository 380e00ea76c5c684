"""Driving one study: what to train next, what came of it, and the conclusion."""

from collections.abc import Container, Iterator

import numpy as np
from filelock import FileLock, Timeout

from hpcgnn.data.cache import DataCache
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import lookup
from hpcgnn.search.ensemble import ensemble_id, store_ensemble
from hpcgnn.search.pruning import Thresholds, prune_epoch, prune_thresholds
from hpcgnn.search.sampler import first_trials, next_trial
from hpcgnn.search.stored import best_trial
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.store.layout import Store
from hpcgnn.store.models import StoredModel, discard_unneeded
from hpcgnn.store.runs import finished_runs, read_runs
from hpcgnn.store.studies import Conclusion, StudyRecord, Trial, read_studies, write_study
from hpcgnn.train.result import Artifact, Pruned, Steps, rises


class Study:
    """Every change is saved at once, so a study that is killed goes on as if it had not been."""

    def __init__(self, spec: StudySpec, store: Store, data: DataCache) -> None:
        self.spec, self.budget = spec, spec.search.trials
        self.is_over = False
        self._store, self._data = store, data
        self._lock = FileLock(store.scratch / f"{spec.study_id}.lock", blocking=False)
        self._first: list[Trial] = []
        self._keep = frozenset[Artifact](["probabilities", "model"])
        if spec.is_pictured:
            self._keep |= {"embeddings"}
        self.record = self._read()

    @property
    def trials_left(self) -> int:
        return 0 if self.is_over else self.budget - self.record.spent(self.budget)

    def ask(self, busy: Container[str]) -> RunRequest | None:
        """The next request, or None while it waits for `busy` runs or for another launch."""
        if self.is_over or not self._open():
            return None
        for trial in self._unfinished():
            if trial.run_id not in busy and not self._settle_from_store(trial):
                return self._request(trial)
        if self.trials_left:
            return None
        lacking = self._conclude()
        self._store.set_damaged_aside()
        return next(
            (RunRequest(run, self._keep) for run in lacking if run.run_id not in busy), None
        )

    def tell(self, request: RunRequest, outcome: Outcome) -> None:
        if self.is_over:
            return
        trial = next(trial for trial in self.record.trials if trial.run_id == request.spec.run_id)
        if isinstance(outcome, Pruned):
            self._settle(trial, *outcome, parameters=None)
        elif not isinstance(outcome, Failure):
            self._settle_from_store(trial)
        elif outcome.kind != "error" and request.trial:
            trial.state = outcome.kind
            write_study(self._store, self.record)
        else:
            # A fault such as a full disk says nothing of the trial, and would eat the budget.
            self.close()

    def _read(self) -> StudyRecord:
        study_id = self.spec.study_id
        blank = StudyRecord(study_id=study_id, name=str(self.spec), space=self.spec.definition)
        return read_studies(self._store, study_id).get(study_id, blank)

    def _open(self) -> bool:
        if self._lock.is_locked:
            return True
        try:
            self._lock.acquire()
        except Timeout:
            return False
        self.record, self._first = self._read(), first_trials(self.spec)
        stored = finished_runs(self._store, (trial.run_id for trial in self.record.trials))
        for trial in self.record.trials:
            if trial.state == "complete" and trial.run_id not in stored:
                trial.state = "asked"
        return True

    def close(self) -> None:
        self.is_over = True
        self._lock.release()

    def _known_to(self, number: int) -> int:
        """How many of the first trials must have ended before this one is drawn."""
        return 0 if number < len(self._first) else max(0, number + 1 - self.spec.search.parallel)

    def _unfinished(self) -> Iterator[Trial]:
        """The trials that can run now, drawing new ones as the caller settles old ones."""
        trials = self.record.trials
        for number in range(self.budget):
            if number == len(trials):
                known = self._known_to(number)
                if self.record.spent(known) < known:
                    return
                is_first = number < len(self._first)
                trials.append(
                    self._first[number] if is_first else next_trial(self.spec, trials, known)
                )
                write_study(self._store, self.record)
            if trials[number].state == "asked":
                yield trials[number]

    def _run(self, trial: Trial) -> RunSpec:
        return self.spec.run(trial.model, trial.settings)

    def _request(self, trial: Trial) -> RunRequest:
        name = f"{self.spec} trial {trial.number}"
        return RunRequest(
            self._run(trial),
            keep=self._keep,
            thresholds=self._thresholds(trial),
            trial=f"{name} ({trial.model})" if self.spec.search.across_models else name,
        )

    def _thresholds(self, trial: Trial) -> Thresholds:
        """A round of boosting is no epoch, so a trial is compared with its own learner's alone."""
        learner = lookup(trial.model).learner
        complete = self.record.complete(self._known_to(trial.number))
        complete = [other for other in complete if lookup(other.model).learner == learner]
        return prune_thresholds(trial, complete, self._choice(complete), self.spec.search)

    def _choice(self, complete: list[Trial]) -> Trial | None:
        spec = self.spec
        return best_trial(complete, spec.validation, spec.search.tolerance) if complete else None

    def _settle_from_store(self, trial: Trial) -> bool:
        curve = f"val_{self._run(trial).settings.objective}_curve"
        rows = read_runs(self._store, [curve, "train_seconds", "parameters"], among=[trial.run_id])
        self._store.set_damaged_aside()
        if rows.is_empty():
            return False
        scores, seconds, parameters = rows.row(0)
        self._settle(trial, rises(scores), len(scores), seconds, parameters=parameters)
        return True

    def _settle(
        self, trial: Trial, steps: Steps, epochs: int, seconds: float, *, parameters: int | None
    ) -> None:
        """Record how a trial ended. Only a run that finished has counted its `parameters`.

        Another launch may have trained the run, wholly or in part, without this study's checks.
        They are applied to its curve here, so that what the store holds changes no outcome.
        """
        if trial.state != "asked":
            return  # it was trained again for its artifacts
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
        write_study(self._store, self.record)

    def _conclude(self) -> list[RunSpec]:
        """Store the conclusion, or return the runs that the ensemble still needs."""
        complete = self.record.complete(self.budget)
        top = [self._run(trial) for trial in complete[: self.spec.search.ensemble]]
        if lacking := [r for r in top if not StoredModel(self._store, r).has("probabilities")]:
            return lacking
        members = store_ensemble(top, self._store, self._data) if top else []
        choice = self._choice(complete)
        conclusion = Conclusion(
            budget=self.budget,
            choice=choice.run_id if choice else None,
            ensemble=ensemble_id(members) if members else None,
            members=[member.run_id for member in members],
            candidates=[run.run_id for run in top],
        )
        others = [other for other in self.record.conclusions if other.budget != self.budget]
        self.record.conclusions = [*others, conclusion]
        write_study(self._store, self.record)
        discard_unneeded(self._store, {trial.run_id for trial in self.record.trials})
        self.close()
        return []
