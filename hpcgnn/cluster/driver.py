"""The one Ray Tune run of a launch. The schedule decides; Tune starts and reuses the workers."""

import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from hpcgnn.cluster.attempts import Attempt
from hpcgnn.cluster.events import Notice
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.nodes import live_machines
from hpcgnn.cluster.schedule import Schedule
from hpcgnn.cluster.signals import ask_trials_to_stop
from hpcgnn.cluster.trial import TrialConfig, TrialEnd, run_trial, trial_resources
from hpcgnn.cluster.tune_internals import IdleWorkers, forget_old_trials, spare_tune_work
from hpcgnn.environment import seconds_to_start
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.failures import Failure
from hpcgnn.store.run_environment import RunEnvironment

_SECONDS_BETWEEN_LOOKS = 1.0
_FAULTS_OF_A_SUSPECT_GPU = 5


def drive(schedule: Schedule, env: RunEnvironment, folder: Path, stop: threading.Event) -> None:
    """`folder` is Tune's, which every node must see."""
    spare_tune_work()
    state = _TuneState(schedule, env, stop)
    tune.Tuner(
        tune.with_resources(run_trial, trial_resources),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(state),
            scheduler=_Watch(state),
            num_samples=-1,
            max_concurrent_trials=sum(machine.slots for machine in schedule.machines),
            reuse_actors=True,
            # A trial leaves a folder on its node, so names recur. Tune alters one that is in use.
            trial_dirname_creator=lambda trial: trial.trial_id[:3],
        ),
        run_config=tune.RunConfig(
            storage_path=str(folder), callbacks=[_Reporter(state)], verbose=0
        ),
    ).fit()
    if state.has_given_up:
        raise HpcgnnError("The nodes were lost and did not return. Launch again to go on.")


class _TuneState:
    """The state behind Tune's three hooks."""

    def __init__(self, schedule: Schedule, env: RunEnvironment, stop: threading.Event) -> None:
        self.schedule, self.env = schedule, env
        self.attempts: dict[str, Attempt] = {}
        self.has_given_up = False
        self._stop = stop
        self._gpu_faults: defaultdict[Machine, Counter[str]] = defaultdict(Counter)
        # A node that was not there at the start has not been checked, and gets no work.
        self._checked = {machine.address: machine for machine in schedule.machines}
        self._last_look = self._last_hope = time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its hooks in order to restore them, which hpcgnn never does."""
        return {}

    def config_of(self, attempt: Attempt) -> TrialConfig:
        """The cause of earlier GPU errors may be a kernel or the GPU, so a last try avoids both."""
        is_wary = attempt.history.leaves_one_try and attempt.history.had_gpu_fault
        chooses_gpu = is_wary and attempt.resources.workers == 1
        return TrialConfig(
            request=attempt.request,
            env=self.env,
            resources=attempt.resources,
            placement=attempt.placement,
            fast_path=not is_wary and all(machine.has_fast_path for machine in attempt.placement),
            gpu_faults=self._gpu_faults[attempt.placement[0]] if chooses_gpu else None,
        )

    def end(self, attempt: Attempt, end: TrialEnd) -> None:
        if end.faulty_gpu is not None:
            machine = attempt.placement[0]
            faults = self._gpu_faults[machine]
            faults[end.faulty_gpu] += 1
            if faults[end.faulty_gpu] == _FAULTS_OF_A_SUSPECT_GPU:
                self.schedule.on_event(
                    Notice(
                        f"GPU {end.faulty_gpu} of {machine.name} has ended "
                        f"{_FAULTS_OF_A_SUSPECT_GPU} workers. If it is faulty, a launch without it "
                        "will be faster."
                    )
                )
        # A worker that died says nothing. One that says `lost` has met a GPU's error.
        is_gpu_fault = isinstance(end.outcome, Failure) and end.outcome.kind == "lost"
        self.schedule.end(attempt, end.outcome, is_gpu_fault=is_gpu_fault)

    def look_around(self) -> None:
        schedule, now = self.schedule, time.monotonic()
        if (self._stop.is_set() or schedule.is_out_of_time) and not schedule.is_stopping:
            schedule.is_stopping = True
            ask_trials_to_stop()
        if now - self._last_look < _SECONDS_BETWEEN_LOOKS:
            return
        self._last_look, alive = now, {machine.address for machine in live_machines()}
        schedule.machines = [m for address, m in self._checked.items() if address in alive]
        if not schedule.is_stranded:
            self._last_hope = now
        elif now - self._last_hope > seconds_to_start():
            self.has_given_up = schedule.is_stopping = True


class _Searcher(tune.search.Searcher):
    def __init__(self, state: _TuneState) -> None:
        super().__init__(metric="epoch", mode="max")
        self._state = state

    def suggest(self, trial_id: str) -> Any:
        self._state.look_around()
        attempt = self._state.schedule.take()
        if attempt is None:
            return self.FINISHED if self._state.schedule.is_over else None
        self._state.attempts[trial_id] = attempt
        return self._state.config_of(attempt).for_tune()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Reporter` hears of this too, and with the error's cause."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Watch(FIFOScheduler):
    """A trial that waits for a lost node would wait for ever, and only a scheduler can end it.

    It also keeps Tune from ending workers that are still of use.
    """

    def __init__(self, state: _TuneState) -> None:
        super().__init__()
        self._state = state
        self._idle = IdleWorkers()

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: Any) -> None:
        attempts, live = self._state.attempts, tune_controller.get_live_trials()
        waiting = (attempts.get(other.trial_id) for other in live if other.status == Trial.PENDING)
        ended = attempts.get(trial.trial_id)
        if ended and not any(ended.may_block(other) for other in waiting if other):
            self._idle.keep(tune_controller, trial)

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts every waiting trial anyway. One that is chosen here would take the next idle
        worker and end its own, which has nearly started, so that a late worker never joined.
        """
        controller = tune_controller._tune_controller  # this hook alone gets it wrapped
        self._idle.release(controller)
        state, schedule = self._state, self._state.schedule
        state.look_around()
        forget_old_trials(controller)
        for trial in list(tune_controller.get_live_trials()):
            attempt = state.attempts.get(trial.trial_id)
            if trial.status != Trial.PENDING or attempt is None:
                continue
            if schedule.is_stopping or not set(attempt.placement) <= set(schedule.machines):
                schedule.put_back(state.attempts.pop(trial.trial_id))
                tune_controller.stop_trial(trial)


class _Reporter(tune.Callback):
    def __init__(self, state: _TuneState) -> None:
        self._state = state

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any
    ) -> None:
        if "epoch" in result:
            self._state.schedule.advance(self._state.attempts[trial.trial_id], result["epoch"])

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        if attempt := self._state.attempts.pop(trial.trial_id, None):
            self._state.end(attempt, trial.last_result["end"])

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        if not (attempt := self._state.attempts.pop(trial.trial_id, None)):
            return
        if end := trial.last_result.get("end"):  # it said why before it ended its own process
            self._state.end(attempt, end)
            return
        where = " or ".join(sorted({m.name for m in attempt.placement}))
        cause = f"the process or its node died on {where}, perhaps for lack of memory"
        # `trial.get_error()` looks for a copy that Tune has not made yet.
        error = Path(trial.error_file).read_text() if trial.error_file else ""
        failure = Failure.record(self._state.env.store, attempt.request, "lost", cause, error)
        self._state.schedule.end(attempt, failure)
