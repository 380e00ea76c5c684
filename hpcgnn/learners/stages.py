"""Running a method, so that it resumes and is pruned without knowing of either.

Each model that a method fits is a stage. A checkpoint holds the finished stages. To resume, the
method runs again from its first line, and gets those stages back without training.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from hpcgnn.errors import HpcgnnError
from hpcgnn.learners.base import Fitted, Method, Trained
from hpcgnn.registry import lookup
from hpcgnn.task.task import Task
from hpcgnn.train.components import lookup_component
from hpcgnn.train.loop import Control, Progress, are_in_step
from hpcgnn.train.result import History, Pruned, Suspended, Training, rises
from hpcgnn.train.settings import Settings
from hpcgnn.train.weights import Arrays

_HISTORY_ARRAYS = ("probabilities", "last_test_predictions", "embeddings")


@dataclass(frozen=True)
class Staged:
    """A learner inside its method. The run's epochs are those of its stages, end to end."""

    model: str
    settings: Settings

    def fit(self, task: Task, control: Control | None = None) -> Trained | Pruned | Suspended:
        settings = self.settings
        method: Method = lookup_component("method", settings.method).make(settings.method_args)
        plain = replace(settings, method="plain", method_args="{}")
        stages = _Stages(self.model, plain, task.objective, control or Control())
        try:
            fitted = method.fit(stages, task)
        except _Stopped as stopped:
            return stopped.outcome
        if not any(fitted is stage for stage in stages.finished):
            raise HpcgnnError(
                f"The method {settings.method} must return one of the models that learner.fit "
                f"gave it, not {type(fitted).__name__}."
            )
        training = replace(
            fitted.history.training, curves=stages.curves(), train_seconds=stages.seconds
        )
        fitted.history = replace(fitted.history, training=training)
        return fitted


class _Stopped(BaseException):
    """Leaves a method's code, also where that catches every `Exception`."""

    def __init__(self, outcome: Pruned | Suspended) -> None:
        self.outcome = outcome


class _Stages:
    """The `WrappedLearner` that a method is given."""

    def __init__(self, model: str, settings: Settings, objective: str, control: Control) -> None:
        self.model, self.settings, self._objective = model, settings, f"val_{objective}"
        self.finished: list[Trained] = []
        self._control, self._saved = control, control.checkpoint or {}
        if not are_in_step(control.group, int(self._saved.get("stages", 0))):
            self._saved = {}

    @property
    def seconds(self) -> float:
        return sum(stage.history.training.train_seconds for stage in self.finished)

    def curves(self) -> dict[str, list[float]]:
        """NaN where a stage lacks a curve, as one without validation nodes does."""
        each = [stage.history.training.curves for stage in self.finished]
        return {
            name: [p for own in each for p in own.get(name, [math.nan] * len(own["train_loss"]))]
            for name in dict.fromkeys(name for own in each for name in own)
        }

    def fit(self, task: Task, **changes: Any) -> Trained:
        saved = _part(self._saved, f"stage/{len(self.finished)}/")
        is_finished = len(self.finished) < self._saved.get("stages", 0)
        stage = _restored(saved) if is_finished else self._train(task, changes, saved)
        self.finished.append(stage)
        return stage

    def _train(self, task: Task, changes: dict[str, Any], checkpoint: Arrays) -> Trained:
        curves, outer = self.curves(), self._control
        done, steps = len(curves.get("train_loss", ())), rises(curves.get(self._objective, []))
        best = steps[-1][1] if steps else 0.0
        unmet = {
            epoch - done: threshold
            for epoch, threshold in outer.prune_thresholds.items()
            if epoch >= done and threshold > best
        }
        if 0 in unmet:
            raise _Stopped(Pruned(steps, done, self.seconds))
        control = replace(
            outer,
            checkpoint=checkpoint,
            prune_thresholds=unmet,
            should_suspend=lambda now: outer.should_suspend(_Running(self.finished, done, now)),
        )
        settings = Settings(**vars(self.settings) | changes)
        match lookup(self.model).make_learner(settings).fit(task, control):
            case Pruned(own, epochs, seconds):
                steps += [(done + epoch, score) for epoch, score in own if score > best]
                raise _Stopped(Pruned(steps, done + epochs, self.seconds + seconds))
            case Suspended(epochs):
                raise _Stopped(Suspended(done + epochs))
            case stage:
                return stage


@dataclass(frozen=True)
class _Running:
    """The `Progress` of the whole run."""

    finished: list[Trained]
    finished_epochs: int
    stage: Progress

    @property
    def epoch(self) -> int:
        return self.finished_epochs + self.stage.epoch

    def checkpoint(self) -> Arrays:
        parts = [*map(_arrays, self.finished), self.stage.checkpoint()]
        return {"stages": np.array(len(self.finished))} | {
            f"stage/{number}/{name}": array
            for number, part in enumerate(parts)
            for name, array in part.items()
        }


def _arrays(stage: Trained) -> Arrays:
    history = stage.history
    arrays = {name: getattr(history, name) for name in _HISTORY_ARRAYS}
    return {
        **stage.to_arrays(),
        **{name: array for name, array in arrays.items() if array is not None},
        "training": np.frombuffer(json.dumps(vars(history.training)).encode(), np.uint8),
    }


def _restored(arrays: Arrays) -> Trained:
    stage = cast(Trained, Fitted.from_arrays(arrays, trust_plug_ins=True))
    history: dict[str, Any] = {name: arrays.get(name) for name in _HISTORY_ARRAYS}
    stage.history = History(
        training=Training(**json.loads(arrays["training"].tobytes())), **history
    )
    return stage


def _part(arrays: Mapping[str, np.ndarray], prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
