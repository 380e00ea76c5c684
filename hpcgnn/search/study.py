"""Driving one study: what to train next, what came of it, and the conclusion."""

import math
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from hpcgnn.claims import Claims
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

_SECONDS_BETWEEN_LOOKS = 1.0


class Study:
    """Every change is saved at once, so a study that is killed goes on as if it had not been.

    Several launches may drive one study. Each claims it for the moment that it takes to read,
    change and write its record, and claims a trial's run for as long as it trains that.
    """

    def __init__(self, spec: StudySpec, store: Store, data: DataCache, claims: Claims) -> None:
        self.spec, self.budget = spec, spec.search.trials
        self.is_over = False
        self.awaited: dict[str, str] = {}
        """The claims that kept `ask` from giving a request, each with its work in words."""
        self.unrecorded: list[tuple[RunRequest, Outcome]] = []
        """The outcomes that came while another launch had the record."""
        self._store, self._data, self._claims = store, data, claims
        self._handed_out: set[str] = set()
        self._has_checked_rows = self._lacked_rows = False
        self._next_look = -math.inf
        self._keep = frozenset[Artifact](["probabilities", "model"])
        if spec.is_pictured:
            self._keep |= {"embeddings"}
        self.record = self._read()
        self._spent = self.record.spent(self.budget)

    @property
    def trials_left(self) -> int:
        return 0 if self.is_over else self.budget - self._spent

    @cached_property
    def _first(self) -> list[Trial]:
        return first_trials(self.spec)

    def ask(self, busy: Container[str]) -> RunRequest | None:
        """The next request, claimed, or None while it waits for `busy` runs or other launches."""
        if self.is_over or self._claims.clock() < self._next_look:
            return None
        with self._opened() as is_open:
            self.awaited = {} if is_open else {self.spec.study_id: f"the study {self.spec}"}
            if is_open and not self.is_over and (request := self._next_request(busy)):
                return request
        # Only its own trials' outcomes can change a study that no other launch has a hand in.
        is_alone = self.awaited.keys() <= self._handed_out
        self._next_look = math.inf if is_alone else self._claims.clock() + _SECONDS_BETWEEN_LOOKS
        return None

    def tell(self, request: RunRequest, outcome: Outcome) -> None:
        self.unrecorded.append((request, outcome))
        self.catch_up()

    def catch_up(self) -> None:
        """Record what was told, unless another launch has the record just now."""
        self._next_look = -math.inf
        if self.is_over:
            self.close()
        else:
            with self._opened():
                pass

    def close(self) -> None:
        self.is_over, self.awaited = True, {}
        while self.unrecorded:
            self._release(self.unrecorded.pop()[0].spec.run_id)

    def _read(self) -> StudyRecord:
        study_id = self.spec.study_id
        blank = StudyRecord(study_id=study_id, name=str(self.spec), space=self.spec.definition)
        return read_studies(self._store, study_id).get(study_id, blank)

    @contextmanager
    def _opened(self) -> Iterator[bool]:
        """Whether this launch has the record, which is then up to date."""
        if not self._claims.take(self.spec.study_id):
            yield False
            return
        try:
            self.record = self._read()
            if not self._has_checked_rows:
                self._reopen_trials_without_rows()
            while self.unrecorded:
                request, outcome = self.unrecorded.pop(0)
                try:
                    self._record(request, outcome)
                finally:
                    self._release(request.spec.run_id)
            yield True
        finally:
            self._spent = self.record.spent(self.budget)
            self._claims.release(self.spec.study_id)

    def _reopen_trials_without_rows(self) -> None:
        self._has_checked_rows = True
        complete = self.record.complete(len(self.record.trials))
        stored = finished_runs(self._store, (trial.run_id for trial in complete))
        for trial in complete:
            if trial.run_id not in stored:
                trial.state, self._lacked_rows = "asked", True
        if self._lacked_rows:
            write_study(self._store, self.record)

    def _record(self, request: RunRequest, outcome: Outcome) -> None:
        trial = next((t for t in self.record.trials if t.run_id == request.spec.run_id), None)
        if isinstance(outcome, Failure) and (
            outcome.kind in ("error", "unwritable") or not request.trial
        ):
            # A fault such as a full disk says nothing of the trial, and would eat the budget.
            self.close()
        elif trial is None or trial.state != "asked":
            return  # it was trained again for its artifacts, or another launch took it over
        elif isinstance(outcome, Pruned):
            self._settle(trial, *outcome, parameters=None)
        elif not isinstance(outcome, Failure):
            self._settle_from_store(trial)
        elif outcome.kind not in ("error", "unwritable"):
            trial.state = outcome.kind
            write_study(self._store, self.record)

    def _next_request(self, busy: Container[str]) -> RunRequest | None:
        if self._is_concluded():
            self.close()
            return None
        for trial in self._unfinished():
            name = f"{self.spec} trial {trial.number}"
            if self._claim(trial.run_id, name, busy):
                with ExitStack() as unless_handed_out:
                    unless_handed_out.callback(self._release, trial.run_id)
                    if not self._settle_from_store(trial):
                        request = self._request(trial, name)
                        unless_handed_out.pop_all()
                        return request
        if self.record.spent(self.budget) < self.budget:
            return None
        lacking = self._conclude()
        self._store.set_damaged_aside()
        claimed = (run for run in lacking if self._claim(run.run_id, str(run), busy))
        return next((RunRequest(run, self._keep) for run in claimed), None)

    def _is_concluded(self) -> bool:
        """As by another launch, since this one was planned."""
        conclusion = None if self._lacked_rows else self.record.conclusion(self.budget)
        if conclusion is None:
            return False
        return finished_runs(self._store, conclusion.run_ids) == conclusion.run_ids

    def _claim(self, run_id: str, name: str, busy: Container[str]) -> bool:
        if run_id in busy or not self._claims.take(run_id):
            self.awaited[run_id] = name
            return False
        self._handed_out.add(run_id)
        return True

    def _release(self, run_id: str) -> None:
        self._handed_out.discard(run_id)
        self._claims.release(run_id)

    def _known_to(self, number: int) -> int:
        """How many of the first trials must have ended before this one is drawn."""
        return 0 if number < len(self._first) else max(0, number + 1 - self.spec.search.parallel)

    def _unfinished(self) -> Iterator[Trial]:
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
                    else next_trial(self.spec, trials, known)
                )
                write_study(self._store, self.record)
            if trials[number].state == "asked":
                yield trials[number]

    def _run(self, trial: Trial) -> RunSpec:
        return self.spec.run(trial.model, trial.settings)

    def _request(self, trial: Trial, name: str) -> RunRequest:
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
