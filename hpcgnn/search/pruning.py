"""Which trial a study chooses, and which it stops early. Only validation scores are seen."""

from collections.abc import Sequence

import numpy as np

from hpcgnn.plan.request import score_at
from hpcgnn.plan.search import Search
from hpcgnn.store.studies import Trial

_EPOCHS_BETWEEN_CHECKS = 10
# Stored curves are float32, and a gap of exactly the tolerance must count as within it.
_ROUNDING = 1e-6


def choose(complete: Sequence[Trial], tolerance: float) -> Trial | None:
    """The smallest model within `tolerance` points of the best. `complete` is best first."""
    comparable = (t for t in complete if t.score >= complete[0].score - tolerance / 100 - _ROUNDING)
    return min(comparable, key=lambda trial: trial.parameters, default=None)


def prune_thresholds(
    trial: Trial, complete: Sequence[Trial], search: Search
) -> tuple[tuple[int, float], ...]:
    """At each check, a percentile of what the finished trials had reached by then."""
    choice = choose(complete, search.tolerance)
    if not search.prune or choice is None:
        return ()
    if search.tolerance and trial.parameters < choice.parameters:
        return ()  # narrow models learn later, and a smaller one is what the search is for
    last = max(other.epochs_run for other in complete)
    checks = range(search.prune_after, last + 1, _EPOCHS_BETWEEN_CHECKS)
    reached = [[score_at(other.steps, epoch) for other in complete] for epoch in checks]
    thresholds = [
        float(np.percentile(scores, search.prune_below)) - _ROUNDING for scores in reached
    ]
    return tuple(zip(checks, thresholds, strict=True))
