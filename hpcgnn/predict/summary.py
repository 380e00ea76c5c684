"""What `predict` says of the models that it uses."""

from collections.abc import Sequence

import numpy as np

from hpcgnn.predict.choice import Choice
from hpcgnn.report.wording import describe_scores
from hpcgnn.task.calibration import Calibration
from hpcgnn.task.evaluation import Evaluation
from hpcgnn.words import counted


def describe_evaluation(evaluation: Evaluation) -> str:
    objective = evaluation.objective
    return describe_scores(
        objective,
        val=(evaluation.val[objective], evaluation.val_baseline),
        test=(evaluation.test[objective], evaluation.test_baseline),
    )


def summarise(
    choice: Choice,
    evaluation: Evaluation,
    calibration: Calibration,
    class_names: Sequence[str],
    *,
    trained_again: int,
    is_refitted: bool,
) -> str:
    refitted = ", refitted on all labels" if is_refitted else ""
    lines = [f"Predicting with {choice} ({describe_evaluation(evaluation)}){refitted}."]
    if trained_again:
        lines.append(
            f"{counted(trained_again, 'model')} had to be trained again, so these scores are "
            "measured anew and may differ from the report's."
        )
    thresholds = () if calibration.thresholds is None else calibration.thresholds
    for name, threshold in zip(class_names, thresholds, strict=False):
        if not np.isnan(threshold):
            lines.append(f"{name!r} is predicted from a probability of {threshold:.3g}.")
    return "\n".join(lines)
