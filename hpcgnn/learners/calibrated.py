"""A fitted model whose probabilities are calibrated, and which decides on classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hpcgnn.data.graph import Graph
from hpcgnn.learners.base import Fitted, State
from hpcgnn.task.calibration import Calibration


@dataclass(frozen=True, eq=False)
class Calibrated(Fitted):
    model: Fitted
    calibration: Calibration

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.calibration.apply(self.model.probabilities)

    @property
    def predictions(self) -> np.ndarray:
        return self.calibration.decide(self.model.probabilities)

    def predict_proba(self, graph: Graph) -> np.ndarray:
        return self.calibration.apply(self.model.predict_proba(graph))

    def predict(self, graph: Graph) -> np.ndarray:
        """Each node's class, with the decision thresholds of rare classes."""
        return self.calibration.decide(self.model.predict_proba(graph))

    def state(self) -> State:
        return {"model": self.model, "calibration": self.calibration}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["model"], Calibration(*state["calibration"]))
