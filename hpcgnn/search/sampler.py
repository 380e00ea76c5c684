"""Optuna's part: each draw comes from a study rebuilt from the stored trials."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import optuna
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.space import Space
from hpcgnn.plan.spec import RunSpec
from hpcgnn.store.studies import Trial
from hpcgnn.task.task import Task
from hpcgnn.task.traits import Traits
from hpcgnn.train.plug_ins import PlugInFailed

# Optuna's default of 10 would make half of a small budget random.
_STARTUP_TRIALS = 6
_GUIDED_DRAWS, _DRAWS = 8, 200
_DRAWS_FOR_A_CHEAP_TRIAL, _MOST_DRAWS_FOR_A_CHEAP_TRIAL = 4, 16

optuna.logging.set_verbosity(optuna.logging.ERROR)


def first_trials(spec: StudySpec, task: Task | None = None) -> list[Trial]:
    """The recipes that suit the task, without any that the fixed settings make equal or invalid."""
    trials: dict[str, Trial] = {}
    for number, params in enumerate(spec.first_params(Traits.of(spec.dataset.size, task))):
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(_seed(spec, number, 0)))
        study.enqueue_trial(params)
        try:
            trial = _draw(spec, study, number)
        except PlugInFailed:
            raise
        except HpcgnnError:
            continue
        trials.setdefault(trial.run_id, trial)
    ordered = list(trials.values())
    if spec.search.cheapest_first:
        ordered.sort(key=partial(_work, spec))
    for number, trial in enumerate(ordered):
        trial.number = number
    return ordered


def next_trial(spec: StudySpec, earlier: Sequence[Trial], known: int, recipes: int) -> Trial:
    """The trial after `earlier`, guided by the outcomes of the first `known` of them alone."""
    tried = {trial.run_id for trial in earlier}
    fresh = (trial for trial in _draws(spec, earlier, known) if trial.run_id not in tried)
    is_cheap = len(earlier) < spec.search.cheap_trials
    if trial := _cheapest(spec, fresh, earlier[:recipes]) if is_cheap else next(fresh, None):
        return trial
    repeat = next(_draws(spec, earlier, known))
    repeat.state = "repeat"
    return repeat


def as_optuna_trial(space: Space, trial: Trial, *, is_known: bool = True) -> FrozenTrial:
    replay = FixedTrial(trial.params)
    space.draw(replay)
    if not is_known or trial.state == "asked":
        state = TrialState.RUNNING
    else:
        # TPE ignores failed trials. As pruned ones without a value, they count as the worst.
        state = TrialState.COMPLETE if trial.state == "complete" else TrialState.PRUNED
    return optuna.trial.create_trial(
        state=state,
        value=trial.score if state == TrialState.COMPLETE else None,
        params=replay.params,
        distributions=replay.distributions,
        intermediate_values=dict(trial.steps) if is_known else {},
        user_attrs={"run_id": trial.run_id, "state": trial.state, "parameters": trial.parameters},
    )


def _cheapest(spec: StudySpec, draws: Iterator[Trial], recipes: Sequence[Trial]) -> Trial | None:
    """The cheapest of a few draws, and of more while it costs more than every first recipe.

    Where the best trials lack a setting, as trees lack a width, TPE proposes its least tried
    values, and those are the costliest.
    """
    work = partial(_work, spec)
    limit = max(map(work, recipes), default=math.inf)
    candidates: list[Trial] = []
    for trial in islice(draws, _MOST_DRAWS_FOR_A_CHEAP_TRIAL):
        candidates.append(trial)
        if len(candidates) >= _DRAWS_FOR_A_CHEAP_TRIAL and min(map(work, candidates)) <= limit:
            break
    return min(candidates, key=work, default=None)


def _draws(spec: StudySpec, earlier: Sequence[Trial], known: int) -> Iterator[Trial]:
    """Valid draws by TPE, then at random in case it keeps proposing what was tried."""
    history = [
        as_optuna_trial(spec.space, trial, is_known=trial.number < known)
        for trial in earlier
        if trial.state != "repeat"
    ]
    errors = []
    for attempt in range(_DRAWS):
        seed = _seed(spec, len(earlier), attempt)
        if attempt < _GUIDED_DRAWS:
            study = optuna.create_study(direction="maximize", sampler=_tpe(seed))
            study.add_trials(history)
        else:
            study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        try:
            yield _draw(spec, study, len(earlier))
        except PlugInFailed:
            raise
        except HpcgnnError as error:
            errors.append(error)
    if len(errors) == _DRAWS:
        raise HpcgnnError(f"The search {spec} has no valid model. {errors[0]}")


def _tpe(seed: int) -> optuna.samplers.BaseSampler:
    return optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=_STARTUP_TRIALS, multivariate=True, constant_liar=True
    )


def _draw(spec: StudySpec, study: optuna.Study, number: int) -> Trial:
    asked = study.ask()
    model, drawn = spec.space.draw(asked)
    run = spec.run(model, drawn)
    return Trial(
        number=number,
        params=asked.params,
        model=model,
        settings=drawn,
        run_id=run.run_id,
        parameters=_parameters(run),
    )


def _parameters(run: RunSpec) -> int:
    """A plug-in has to be made for this, which also shows whether its arguments go together."""
    if not run.plug_in:
        return estimate(run).parameters
    from hpcgnn.train.plug_in_checks import count_parameters

    with run.as_planned():
        return count_parameters(run.model, run.settings, run.dataset.size)


def _seed(spec: StudySpec, number: int, attempt: int) -> int:
    """Not from the study's id, which depends on the test labels."""
    return int(np.random.SeedSequence([spec.seed, number, attempt]).generate_state(1)[0])


def _work(spec: StudySpec, trial: Trial) -> float:
    return estimate(spec.run(trial.model, trial.settings)).work
