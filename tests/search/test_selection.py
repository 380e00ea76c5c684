import json
import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.plan.validation import Validation
from hpcgnn.search.selection import Candidate, choose, comparable_group
from hpcgnn.search.stored import COLUMNS, best_first

CORA = CATALOGUE["cora"].dataset


def candidate(key, val_score, parameters=1, members=(), seed=0, **settings):
    validation = Validation.of(CORA, settings, seed)
    return Candidate(
        key=key, validation=validation, val_score=val_score, parameters=parameters, members=members
    )


def test_the_choice_is_the_smallest_within_the_tolerance():
    results = [(0.9, 900), (0.897, 500), (0.895, 300), (0.894, 10)]
    candidates = [candidate(key, *result) for key, result in enumerate(results)]
    assert [choose(candidates, tolerance=t).key for t in (0, 0.4, 0.5, 1)] == [0, 1, 2, 3]


@given(st.lists(st.integers(0, 100), min_size=1, max_size=9))
def test_the_first_of_the_highest_scores_wins(percents):
    candidates = [candidate(key, percent / 100) for key, percent in enumerate(percents)]
    assert choose([candidate("undefined", math.nan), *candidates]).key == percents.index(
        max(percents)
    )


@pytest.mark.parametrize(
    ("ensemble", "member", "outsider", "winner"),
    [
        (0.33, 0.33, 0.80, "outsider"),
        (0.799, 0.805, 0.80, "outsider"),
        (0.80, 0.805, 0.80, "ensemble"),
        (0.80, 0.80, 0.80, "outsider"),
        (0.78, 0.80, 0.70, "member"),
        (0.795, 0.80, 0.70, "ensemble"),
        (0.81, 0.80, 0.80, "ensemble"),
    ],
)
def test_an_ensemble_has_no_advantage_but_over_its_members_luck(ensemble, member, outsider, winner):
    candidates = [
        candidate("ensemble", ensemble, 10, members=["member", "absent"]),
        candidate("member", member),
        candidate("outsider", outsider),
    ]
    assert choose(candidates).key == winner


@pytest.mark.parametrize(("val_fraction", "winner"), [(0.02, "ensemble"), (0.39, "member")])
def test_a_member_s_luck_is_greater_on_few_validation_nodes(val_fraction, winner):
    results = [("ensemble", 0.78, 2, ["member"]), ("member", 0.80, 1, [])]
    assert choose([candidate(*r, val_fraction=val_fraction) for r in results]).key == winner


@pytest.mark.parametrize(
    "other",
    [
        {"seed": 1},
        {"split": "given"},
        {"objective": "macro_f1"},
        {"label_noise": 0.2, "label_noise_on_val": True},
    ],
)
def test_scores_of_other_nodes_labels_or_metrics_are_never_compared(other):
    with pytest.raises(ValueError, match="same validation"):
        choose([candidate("a", 0.5), candidate("b", 0.9, **other)])


def test_seeds_of_a_given_split_and_noisy_training_labels_are_compared():
    first = candidate("a", 0.5, split="given")
    assert choose([first, candidate("b", 0.9, split="given", seed=3, label_noise=0.2)]).key == "b"


def test_no_score_decides_between_validations():
    def results(count, val_score, **options):
        return [candidate(f"{options}{n}", val_score, **options) for n in range(count)]

    first, lucky = results(6, 0.5), results(8, 0.9, seed=1)
    assert comparable_group(lucky + first, {}) == first
    own, stray = results(4, 0.1, split="given"), results(1, 0.99, split="given")
    assert comparable_group(lucky + first + own, {"split": "given"}) == own
    assert comparable_group(lucky + first + stray, {"split": "given"}) == first


def test_stored_runs_are_ranked_within_one_validation_and_without_noise():
    def row(run_id, val_score, seed=0, **settings):
        return (run_id, CORA.fingerprint, "gcn", seed, json.dumps(settings), val_score, 1)

    rows = [
        row("weak", 0.3),
        row("ensemble", 0.33, members=["weak"]),
        row("strong", 0.8),
        row("noisy", 0.9, feature_noise=0.1),
        row("lucky split", 0.95, seed=1),
        row("orphan", 0.99, members=["gone"]),
    ]
    runs = pl.DataFrame(rows, schema=COLUMNS, orient="row")
    assert list(best_first(runs, CORA, {})) == ["strong", "ensemble", "weak", "lucky split"]
    assert list(best_first(runs, CORA, {}, seed=1)) == ["lucky split"]
