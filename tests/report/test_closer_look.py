"""Per-class scores, what mattered in a search, and names that no font covers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

from hpcgnn import api
from hpcgnn.report.diagnostics import wilson_interval
from hpcgnn.report.figures.fonts import legible
from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.searches import settings_that_mattered
from hpcgnn.store.studies import Trial
from hpcgnn.task.splits import random_split
from tests.report.stores import table
from tests.support import BRIEF


def test_per_class_scores_are_scikit_learn_s(data, small_graph):
    data.add("shop", small_graph)
    predictions = np.array(api.train("shop", "gcn", settings=BRIEF)["predictions"])
    test = random_split(small_graph, 0).test
    expected = precision_recall_fscore_support(
        small_graph.labels[test], predictions[test], average=None, zero_division=np.nan
    )
    report = api.tables()
    found = report.frames["per-class"]["precision", "recall", "f1", "test_nodes"]
    assert np.allclose(found.to_numpy().T, expected, equal_nan=True)
    hits = int((predictions == small_graph.labels)[test].sum())
    low, high = stats.binomtest(hits, len(test)).proportion_ci(method="wilson")
    assert wilson_interval(hits / len(test), len(test)) == pytest.approx((low, high), abs=1e-4)
    assert f"roughly {100 * low:.1f} to {100 * high:.1f}" in str(table(report, "answers").rows)


def test_the_setting_that_made_the_scores_is_named_first():
    generator, trials = np.random.default_rng(0), []
    blank = Trial(number=0, params={}, model="gcn", settings={}, run_id="", parameters=1)
    for _ in range(60):
        params = {"lr": generator.random(), "norm": str(generator.choice(["none", "layer"]))}
        score = 0.5 + 0.2 * (params["norm"] == "layer") + generator.normal(0, 0.05)
        trials.append(replace(blank, params=params, steps=[(1, score)]))
    (found,) = settings_that_mattered({("cora", "gcn"): [trials]})
    norm, lr = found.frame.to_dicts()
    assert (norm["setting"], norm["best_values"]) == ("norm", "layer")
    by_norm = [[t.score for t in trials if t.params["norm"] == n] for n in ("none", "layer")]
    by_lr = np.split(np.array([t.score for t in sorted(trials, key=lambda t: t.params["lr"])]), 3)
    for row, groups in ((norm, by_norm), (lr, by_lr)):
        spare = len(groups) - 1
        expected = (stats.kruskal(*groups).statistic - spare) / (len(trials) - 1 - spare)
        assert row["explained"] == pytest.approx(expected)


def test_a_name_that_no_font_covers_is_spelt_out_in_the_caption():
    unassigned = "a\U000e0fff"
    panels = {"Книги": {"classes": ["plain", unassigned]}}
    figure, _ = legible(FigureSpec(name="", title="", caption="", drawing="", panels=panels))
    assert figure.panels == {"Книги": {"classes": ["plain", "[1]"]}}
    assert f"[1] {unassigned}" in figure.caption
