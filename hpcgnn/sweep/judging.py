"""Which trial a study chooses, and which it stops early. Only validation scores are seen."""

import statistics
from collections.abc import Sequence

from hpcgnn.store.studies import Trial
from hpcgnn.sweep.search import Search
from hpcgnn.train.order import score_at

_EPOCHS_BETWEEN_CHECKS = 10
# Stored curves are float32, and a gap of exactly the tolerance must count as within it.
_ROUNDING = 1e-6


def choose(complete: Sequence[Trial], tolerance: float) -> Trial | None:
    """The smallest model within `tolerance` points of the best. `complete` is best first."""
    comparable = (t for t in complete if t.score >= complete[0].score - tolerance / 100 - _ROUNDING)
    return min(comparable, key=lambda trial: trial.parameters, default=None)


def pruning_bar(
    trial: Trial, complete: Sequence[Trial], search: Search
) -> tuple[tuple[int, float], ...]:
    """At each check, what the finished trials' median had reached by then."""
    choice = choose(complete, search.tolerance)
    if not search.prune or choice is None:
        return ()
    if search.tolerance and trial.parameters < choice.parameters:
        return ()  # narrow models learn later, and a smaller one is what the search is for
    last = max(other.epochs_run for other in complete)
    checks = range(search.prune_after, last + 1, _EPOCHS_BETWEEN_CHECKS)
    return tuple(
        (epoch, statistics.median(score_at(other.steps, epoch) for other in complete) - _ROUNDING)
        for epoch in checks
    )
