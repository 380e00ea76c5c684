"""The mean of several fitted models' probabilities, and which models are fit to join it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hpcgnn.data.graph import Graph
from hpcgnn.learners.base import Fitted, State
from hpcgnn.learners.calibrated import Calibrated
from hpcgnn.task.calibration import Calibration
from hpcgnn.task.metrics import METRICS, standard_error
from hpcgnn.task.task import Task


@dataclass(frozen=True, eq=False)
class Ensemble(Fitted):
    members: Sequence[Fitted]

    @classmethod
    def of(cls, task: Task, models: Sequence[Fitted], refitted: Sequence[Fitted] = ()) -> Self:
        """`refitted` models have no validation nodes. They take the places of `models`.

        A ranking objective leaves the scale of a model's probabilities to chance, and the boldest
        member would outvote the others, so there each is calibrated first.
        """
        if not METRICS[task.objective].ranks or len(models) == 1:
            return cls(refitted or models)
        calibrations = [Calibration.fit(task, model.probabilities) for model in models]
        return cls(list(map(Calibrated, refitted or models, calibrations)))

    @cached_property
    def probabilities(self) -> np.ndarray:
        return sum((m.probabilities for m in self.members), np.zeros(1)) / len(self.members)

    def predict_proba(self, graph: Graph) -> np.ndarray:
        return sum((m.predict_proba(graph) for m in self.members), np.zeros(1)) / len(self.members)

    def state(self) -> State:
        return {"members": list(self.members)}


def select_members(task: Task, candidates: Sequence[Fitted]) -> list[int]:
    """Which of these models, given best first, to average. Only validation nodes decide.

    A candidate joins if it raises the ensemble's score. It also joins if both it and the ensemble
    with it stay within a standard error of the best single model, since so small a gap is mostly
    luck, and averaging equals lowers the variance.
    """
    nodes, labels = task.val
    each = [model.probabilities[nodes] for model in Ensemble.of(task, candidates).members]
    members, total = [0], each[0].astype(np.float64)
    score = task.score(labels, total)
    # A ranking rests on the nodes of the class that is ranked.
    is_of_one_class = METRICS[task.objective].ranks and task.positive is not None
    count = int(np.sum(labels == task.positive)) if is_of_one_class else len(labels)
    floor = score - standard_error(score, count)
    for number, own in enumerate(each[1:], start=1):
        joint = task.score(labels, (total + own) / (len(members) + 1))
        if joint > score or min(joint, task.score(labels, own)) >= floor:
            members, total, score = [*members, number], total + own, joint
    return members
