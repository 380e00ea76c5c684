"""Choosing among results. The search, `predict` and the report all choose here."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpcgnn.plan.validation import Validation
from hpcgnn.task.metrics import standard_error

ROUNDING = 1e-6
"""Stored curves are float32, so scores that differ by less than this are equal."""

_LEAST_LUCK = 0.01


@dataclass(frozen=True, kw_only=True)
class Candidate[Key: Hashable]:
    """All that a choice may know of a result. It has no test score."""

    key: Key
    """The caller's name for the result, such as its run id."""
    validation: Validation
    val_score: float | None
    parameters: float
    members: Collection[Key] = ()
    """For an ensemble, the keys of the results that it averages."""


def choose[Key: Hashable](
    candidates: Sequence[Candidate[Key]], *, tolerance: float = 0
) -> Candidate[Key]:
    """The smallest model within `tolerance` points of the best validation score.

    Among equals the earlier one wins. An ensemble competes on its score like any other result,
    except with its own members: they were picked for scoring highest, which is partly luck, so one
    of them has to beat it by more than a point and by more than a standard error. A model that is
    worse than such a member does not win by merely equalling the ensemble.
    """
    if len({candidate.validation for candidate in candidates}) != 1:
        raise ValueError(
            "A choice needs results with the same validation nodes, labels and metric."
        )
    scores = {candidate.key: _comparable_score(candidate) for candidate in candidates}
    nodes = candidates[0].validation.nodes
    absorbed = {key for ensemble in candidates for key in _absorbed(ensemble, scores, nodes)}
    rivals = [rival for rival in candidates if rival.members or rival.key not in absorbed]
    floor = max(scores[rival.key] for rival in rivals) - tolerance / 100 - ROUNDING
    comparable = (rival for rival in rivals if scores[rival.key] >= floor)
    return min(comparable, key=lambda rival: (rival.parameters, -scores[rival.key]))


def comparable_group[Key: Hashable](
    candidates: Iterable[Candidate[Key]], preferred: Mapping[str, Any]
) -> list[Candidate[Key]]:
    """The results of one validation, for a caller that needs a single choice out of several.

    No score has a say, or the luckiest split would win. Of the validations with at least half as
    many results as the fullest, it takes those closest to the `preferred` settings, and of these
    the first seed's.
    """
    groups: dict[Validation, list[Candidate[Key]]] = defaultdict(list)
    for candidate in candidates:
        groups[candidate.validation].append(candidate)
    most = max(map(len, groups.values()))

    def precedence(validation: Validation) -> tuple[list[bool], int, str]:
        differs = [preferred.get(name, value) != value for name, value in validation.settings]
        return differs, validation.draw, repr(validation)

    return groups[min((key for key in groups if 2 * len(groups[key]) >= most), key=precedence)]


def _absorbed[Key: Hashable](
    ensemble: Candidate[Key], scores: Mapping[Key, float], nodes: int
) -> list[Key]:
    """The results that give way to it, unless they are ensembles too."""
    own = scores[ensemble.key]
    members = [
        m for m in ensemble.members if m in scores and _without_luck(scores[m], nodes) <= own
    ]
    if all(scores[member] <= own + ROUNDING for member in members):
        return members
    return members + [key for key, score in scores.items() if abs(score - own) <= ROUNDING]


def _without_luck(score: float, nodes: int) -> float:
    if score == -math.inf:
        return score
    return score - max(_LEAST_LUCK, standard_error(score, nodes)) - ROUNDING


def _comparable_score(candidate: Candidate[Any]) -> float:
    """A ranking metric is undefined where the validation nodes hold one class."""
    score = candidate.val_score
    return -math.inf if score is None or math.isnan(score) else score
