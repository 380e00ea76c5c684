"""Choices that read no label of their own test score, the objective, and the two warnings."""

import io
from dataclasses import replace
from statistics import mean

import numpy as np
import polars as pl
import pytest
from rich.console import Console

from hpcgnn import api
from hpcgnn.cli import views
from hpcgnn.cli.progress import Display
from hpcgnn.report.figures import scores as figures
from hpcgnn.report.figures.embeddings import best_networks
from tests.report.stores import cell, fill, made_up, scores, table
from tests.search.test_search import HEAD, SEARCH
from tests.support import BRIEF, launch_here, stored_runs

PLAIN = 'datasets = ["cora"]\nmodels = ["tag", "gcn"]\nseeds = [0, 1, 2]\n'
RUNS = HEAD.replace("trials = 8", "")
GUESSING = "no better than always guessing the commonest class"


def tag_wins_the_mean_but_not_seed_0(spec, what):
    if what != "val":
        return made_up(spec, what)
    return 0.6 if spec.model == "gcn" else 0.9 if spec.seed else 0.5


def test_no_other_seed_s_validation_labels_choose_a_seed_s_model():
    specs = fill(PLAIN, score=tag_wins_the_mean_but_not_seed_0)
    tag, gcn = (scores(specs, "cora", model) for model in ("tag", "gcn"))
    report, expected = api.tables(), pytest.approx(mean([gcn[0], tag[1], tag[2]]))
    (best,) = report.frames["best-models"].to_dicts()
    assert (best["model"], best["test_accuracy_mean"]) == ("tag ×2, gcn ×1", expected)
    assert best["lead"] == pytest.approx(mean([gcn[0] - tag[0], tag[1] - gcn[1], tag[2] - gcn[2]]))
    assert table(report, "best-models").rows[0][2] == "no: the splits choose differently"
    beside = report.frames["table4-earlier-methods"].filter(origin="measured")
    assert beside["test_accuracy_mean"].item() == expected
    assert best_networks(report.parts[0].section)["model"].to_list() == ["gcn", "tag", "tag"]


def test_seeds_that_share_a_given_split_choose_together():
    fill(PLAIN, score=tag_wins_the_mean_but_not_seed_0, settings={"split": "given"})
    assert api.tables().frames["best-models"]["model"].to_list() == ["tag"]


def test_no_score_of_another_seed_decides_who_is_in_a_large_sweep_s_tests():
    grid = PLAIN + f"vary.epochs = {list(range(1, 13))}"
    specs = fill(grid)
    pairs = api.tables().frames["paired-tests"]
    winners = [
        max((spec for spec in specs if spec.seed == seed), key=lambda spec: made_up(spec, "val"))
        for seed in range(3)
    ]
    other = scores(specs, "cora", "gcn", epochs=5)
    assert pairs["model"].n_unique() == 1 and len(pairs) >= 23
    assert pairs.filter(other="gcn (epochs=5)")["difference_mean"].item() == pytest.approx(
        mean(made_up(spec) - other[spec.seed] for spec in winners)
    )


def test_the_model_that_stands_noise_best_is_chosen_on_validation():
    def opposite_on_validation(spec, what):
        return 1 - made_up(spec) if what == "val" else made_up(spec)

    specs = fill(PLAIN + "vary.feature_noise = [0, 0.4]", score=opposite_on_validation)
    clean, noisy = (mean(scores(specs, "cora", "tag", feature_noise=n).values()) for n in (0, 0.4))
    (row,) = api.tables().frames["noise-resistance"].to_dicts()
    assert (row["most_accurate"], row["smallest_drop"]) == ("tag", "tag")
    assert (row["test_accuracy"], row["drop"]) == pytest.approx((noisy, clean - noisy))


@pytest.mark.parametrize(("shortfall", "winner"), [(0.005, "ensemble"), (0.3, "best")])
def test_an_ensemble_that_is_clearly_worse_is_not_called_the_best(shortfall, winner):
    ended = launch_here(SEARCH, settings={"trials": 3})
    (study,) = ended.contents.studies.values()
    path = ended.store.run_path(study.conclusions[0].ensemble)
    score = pl.lit(study.complete(3)[0].score - shortfall)
    pl.read_parquet(path).with_columns(val_accuracy=score, val_score=score).write_parquet(path)
    assert api.tables().frames["best-models"]["model"].item() == winner


def test_tables_tests_and_figures_use_the_objective():
    def f1_is_opposite(spec, what):
        return 1 - made_up(spec) if "f1" in what else made_up(spec)

    specs = fill(PLAIN, score=f1_is_opposite, settings={"objective": "macro_f1"})
    tag, gcn = (1 - mean(scores(specs, "cora", model).values()) for model in ("tag", "gcn"))
    report = api.tables()
    main = table(report, "table1-accuracy")
    assert "macro F1" in main.title
    assert cell(main, "cora", "test", column="gcn").startswith(f"{100 * gcn:.1f}±")
    assert report.frames["paired-tests"]["difference_mean"].item() == pytest.approx(tag - gcn)
    assert report.frames["best-models"]["test_macro_f1_mean"].item() == pytest.approx(gcn)
    (heat_map,) = figures.heat_map(report.parts[0].section)
    panel = heat_map.panels["Cora"]
    assert [point["mean"] for point in panel["cells"]] == pytest.approx([tag, gcn])
    assert panel["score"] == "test macro F1 (%)"
    fill(PLAIN, score=f1_is_opposite)
    best = api.tables().frames["best-models"]
    assert set(best["metric", "model"].rows()) == {("accuracy", "tag"), ("macro_f1", "gcn")}


def test_a_result_that_only_guesses_is_marked_in_tables_and_figures():
    fill(PLAIN, score=lambda spec, what: 0.3 if spec.model == "gcn" else made_up(spec, what))
    report = api.tables()
    main = table(report, "table1-accuracy")
    assert [cell(main, "cora", "test", column=m).endswith("†") for m in ("tag", "gcn")] == [0, 1]
    assert GUESSING in main.notes[-1]
    metrics = table(report, "table3-metrics")
    assert cell(metrics, "cora", "gcn", column="Recall").endswith("†")
    assert not cell(metrics, "cora", "gcn", column="ROC-AUC").endswith("†")
    assert GUESSING not in str(table(report, "best-models").notes)
    (cost,) = figures.cost(report.parts[0].section)
    assert cost.caption.endswith(f"{GUESSING}: gcn on cora.")


@pytest.mark.parametrize("part", ["val", "test"])
def test_a_score_that_is_undefined_leaves_a_report(part):
    def score(spec, what):
        return np.nan if what == part else made_up(spec, what)

    grid = PLAIN + "vary.feature_noise = [0, 0.4]"
    fill(grid, models=["gcn", "mlp"], score=score, settings={"objective": "roc_auc"})
    main = table(api.tables(), "table1-accuracy")
    assert cell(main, "cora", part, column="gcn") == "–"


def progress(grid, **options):
    console = Console(file=io.StringIO())
    launch_here(grid, on_event=Display(console, activity="", announce_runs=True), **options)
    lines = [line for line in console.file.getvalue().splitlines() if " epochs, " in line]
    assert lines
    return lines


def test_progress_names_the_objective_and_hides_a_trial_s_test_score():
    settings = {"objective": "roc_auc", "lr": 0.05, "hidden": [16]}
    for line in progress(SEARCH, settings=settings | {"trials": 2}):
        assert "ROC-AUC" in line and "test" not in line
    for line in progress(RUNS, settings=settings):
        assert "ROC-AUC" in line and ", test " in line and GUESSING not in line


def test_every_printed_line_warns_of_a_result_that_only_guesses(data, small_graph, capsys):
    labels, features = (np.arange(200) % 20 == 0).astype(int), np.ones((200, 2), np.float32)
    data.add("blank", replace(small_graph, labels=labels, features=features))
    settings = {"objective": "accuracy", "lr": 0.1, "data_defaults": False}
    options = {"datasets": ["blank"], "models": ["mlp"]}
    assert GUESSING in progress(RUNS, settings=settings, **options)[0]
    views.show_run(api.train("blank", "mlp", settings=BRIEF | settings | {"epochs": 30}))
    assert GUESSING in capsys.readouterr().out
    assert GUESSING in progress(SEARCH, settings=settings | {"trials": 1}, **options)[0]
    views.show_status(api.status())
    assert GUESSING in capsys.readouterr().out


@pytest.mark.parametrize(("blind", "verdict"), [(0.5, "yes"), (0.95, "no, it hurts")])
def test_the_graph_helps_if_the_best_with_edges_beats_the_best_without(blind, verdict):
    def score(spec, what):
        return blind if (spec.model, spec.settings.k) == ("cheb", 1) else made_up(spec, what) - 0.12

    specs = fill(PLAIN + "vary.k = [1]", models=["tag", "gcn", "cheb", "mlp"], score=score)
    report = api.tables()
    (row,) = report.frames["graph-helps"].to_dicts()
    assert (row["model"], row["other"]) == ("tag", "cheb")
    tag = mean(scores(specs, "cora", "tag").values()) - 0.12
    assert row["difference_mean"] == pytest.approx(tag - blind)
    assert table(report, "graph-helps").rows[0][1].startswith(verdict)


@pytest.mark.slow
def test_a_search_s_trials_answer_whether_the_graph_helps():
    grid = SEARCH.replace("ensemble = 3", "ensemble = 3\nprune = false")
    launch_here(grid, models=["gcn", "mlp"])
    runs = stored_runs().sort(-pl.col("val_accuracy"), "parameters", "finished_at")
    gcn, mlp = (runs.filter(model=model)["test_accuracy"][0] for model in ("gcn", "mlp"))
    (row,) = api.tables().frames["graph-helps"].to_dicts()
    assert (row["test_accuracy_mean"], row["other_test_accuracy_mean"]) == (gcn, mlp)
    launch_here(grid, out="edges only", settings={"trials": 2})
    assert "graph-helps" not in api.tables("edges only").frames
