"""Which trials a study stops early. Only validation scores are seen."""

from collections.abc import Sequence

import numpy as np

from hpcgnn.plan.search import Search
from hpcgnn.search.selection import ROUNDING
from hpcgnn.store.studies import Trial
from hpcgnn.train.result import Steps, score_at

_EPOCHS_BETWEEN_CHECKS = 10

type Thresholds = tuple[tuple[int, float], ...]


def prune_thresholds(
    trial: Trial, complete: Sequence[Trial], choice: Trial | None, search: Search
) -> Thresholds:
    """At each check, a percentile of what the finished trials had reached by then."""
    if not search.prune or choice is None:
        return ()
    if search.tolerance and trial.parameters < choice.parameters:
        return ()  # narrow models learn later, and a smaller one is what the search is for
    last = max(other.epochs_run for other in complete)
    checks = range(search.prune_after, last + 1, _EPOCHS_BETWEEN_CHECKS)
    reached = [[score_at(other.steps, epoch) for other in complete] for epoch in checks]
    thresholds = [float(np.percentile(scores, search.prune_below)) - ROUNDING for scores in reached]
    return tuple(zip(checks, thresholds, strict=True))


def prune_epoch(steps: Steps, epochs_run: int, thresholds: Thresholds) -> int | None:
    """Where a run that went on to `epochs_run` would have been pruned, had it been checked."""
    failed = (epoch for epoch, threshold in thresholds if score_at(steps, epoch) < threshold)
    return next((epoch for epoch in failed if epoch < epochs_run), None)
