"""Forward correction with a transition matrix that a first model estimates."""

import numpy as np

from hpcgnn.learners.base import Trained, WrappedLearner
from hpcgnn.task.task import Task


class ForwardCorrection:
    """Patrini et al., 2017. A node that surely has class k shows how that class gets labelled.

    As in the paper, that node is the one at the 97th percentile of the class's probability.
    """

    def fit(self, learner: WrappedLearner, task: Task) -> Trained:
        probabilities = learner.fit(task).probabilities
        anchors = probabilities.argsort(axis=0, kind="stable")[int(0.97 * len(probabilities))]
        transition = probabilities[anchors].astype(np.float64).tolist()
        return learner.fit(task, loss="forward", loss_args={"transition": transition})
