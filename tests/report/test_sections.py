"""What a user's grids become: their names, the main table, noise studies and the answers."""

from pathlib import Path
from statistics import mean

import numpy as np
import pytest
from scipy import stats

from hpcgnn import api
from hpcgnn.report.figures import scores as figures
from hpcgnn.report.table import Bold
from tests.report.stores import cell, fill, made_up, scores, table
from tests.report.test_tables import PLAIN, corrected_test, spread
from tests.search.test_search import SEARCH
from tests.support import TINY, launch_here, stored_runs

OWN = """
title = "Our study"
caption = "Ours & the rest."
datasets = ["cora", "minesweeper"]
models = ["gcn", "Ours", "tag"]
seeds = [0, 1, 2]
names = { gcn = "GCN", minesweeper = "Mines" }
define.Ours = { model = "gcn", settings = { loss = "symmetric" } }
settings = { lr = 0.01 }
"""
TUNED = f"""
datasets = ["{TINY}"]
models = ["gcn", "Ours"]
seeds = [0, 1]
define.Ours = {{ model = "gcn", settings = {{ loss = "symmetric" }} }}
settings = {{ hidden = [8], head_hidden = 8, epochs = 3 }}
[[experiments]]
name = "tuned"
search = {{ trials = 2, space.lr = [0.01, 0.03] }}
[[experiments]]
name = "untuned"
models = ["mlp"]
"""


def models(report, name="main-table", section=0):
    return [row[0] for row in table(report, name, section).rows]


def test_one_table_has_the_grid_s_names_and_each_dataset_s_metric():
    specs = fill(OWN, name="mine", score=lambda spec, what: made_up(spec, what[:4]))
    report = api.report(figures=False)
    main, (part,) = table(report, "main-table"), report.parts
    assert (part.title, main.title) == ("Our study", "Ours & the rest.")
    assert main.header == ["Model", "Cora (accuracy)", "Mines (ROC-AUC)"]
    assert models(report) == ["GCN", "Ours", "tag"]
    assert main.rows[1][2] == spread(scores(specs, "minesweeper", "gcn", loss="symmetric"))
    assert [isinstance(row[1], Bold) for row in main.rows] == [False, False, True]
    assert r"\caption{Ours \& the rest." in (report.folder / "mine/main-table.tex").read_text()
    text = (report.folder / "tables.md").read_text()
    assert not any(word in text for word in ("Table ", "papers'", "ublished"))
    assert {p.name for p in report.folder.rglob("*table[0-9]*.csv")} == {"table1-accuracy.csv"}


def test_a_renamed_model_is_one_row_under_its_new_name():
    fill(OWN, seeds=[0])
    fill(OWN.replace("Ours", "Final"), seeds=[1])
    report = api.tables()
    assert models(report) == ["GCN", "Final", "tag"]
    assert set(report.frames["main-table"]["seeds"]) == {2}


def test_a_model_whose_definition_changed_is_never_averaged_with_its_past():
    fill(OWN)
    fill(OWN.replace('"symmetric"', '"generalised"'))
    assert models(api.tables()) == ["GCN", "Ours (version 2)", "tag", "Ours (version 1)"]


def test_experiments_name_their_variants_of_a_model():
    grid = PLAIN + '[[experiments]]\nname = "base"\n[[experiments]]\nname = "deep"\n'
    fill(grid + 'models = ["gcn"]\nsettings = { hidden = [8, 8, 8, 8], dropout = 0.5 }')
    report = api.tables()
    assert models(report) == ["tag", "gcn", "gcn (deep)"]
    (cost,) = figures.cost(report.parts[0].section)
    assert len({point["look"] for point in cost.panels["Cora"]["cells"]}) == 3


def test_a_model_with_its_own_settings_for_each_dataset_is_one_row():
    parts = (
        f'[[experiments]]\nname = "{name}"\ndatasets = ["{name}"]\nsettings.lr = {lr}\n'
        for name, lr in (("cora", 0.1), ("citeseer", 0.2))
    )
    fill(PLAIN + "".join(parts))
    assert models(api.tables()) == ["tag", "gcn"]


def test_a_varied_protocol_makes_columns():
    specs = fill(PLAIN + 'settings.split = "per_class"\nvary.train_per_class = [5, 10]')
    main = table(api.tables(), "main-table")
    assert main.header[1:] == ["Cora (train_per_class=5)", "Cora (train_per_class=10)"]
    assert main.rows[0][2] == spread(scores(specs, "cora", "tag", train_per_class=10))


@pytest.mark.slow
def test_tuned_and_untuned_models_share_the_main_table():
    ended = launch_here(TUNED)
    report = api.tables()
    assert sorted(models(report)) == ["Ours", "gcn", "mlp"]
    (search,) = (search for search in ended.sweep.plan.searches if search.label)
    chosen = [ended.contents.studies[key].conclusions[0].choice for key in search.study_ids]
    by_id = dict(stored_runs()["run_id", "test_accuracy"].rows())
    shown = cell(table(report, "main-table"), "Ours", column=TINY)
    assert shown == spread({key: by_id[key] for key in chosen})
    assert "gcn, Ours: Tuned on validation with 2 trials." in table(report, "main-table").notes
    assert "tuned once" not in str([found.notes for found in report.parts[0].tables])


@pytest.mark.slow
def test_a_choice_that_is_carried_between_splits_is_marked():
    launch_here(TUNED.replace("trials = 2", "trials = 2, tune_on_seed = 0"))
    report = api.tables()
    for name in ("answers", "main-table", "table1-accuracy", "paired-tests"):
        assert "gcn, Ours: Settings were tuned once" in " ".join(table(report, name).notes)
    section = report.parts[0].section
    used = section.contenders.filter(model="Ours")["run_id"]
    runs = stored_runs().filter(run_id=used[1])
    assert runs["seed"].item() == 1 and set(report.frames["main-table"]["seeds"]) == {2}


def test_a_noise_study_is_one_section_with_one_table_and_one_figure():
    grid = f"""{PLAIN}
        settings.label_noise_on_val = true
        [vary]
        label_noise = [0, 0.2, 0.4]
        label_noise_kind = ["uniform", "pair"]
        loss = ["cross_entropy", "symmetric"]
    """
    specs = fill(grid, models=["gcn"])
    (part,) = api.tables().parts
    (found,) = filter(part.leads, part.tables)
    assert found.header[2:] == ["Clean", "Uniform 20%", "Uniform 40%", "Pair 20%", "Pair 40%"]
    assert [row[1] for row in found.rows] == ["gcn (cross_entropy)", "gcn (symmetric)"]
    condition = {"label_noise": 0.2, "label_noise_kind": "pair"}
    noisy = scores(specs, "cora", "gcn", loss="symmetric", **condition)
    assert cell(found, "cora", "gcn (symmetric)", column="Pair 20%") == spread(noisy)
    assert "training and validation labels" in str(found.notes)
    plain = scores(specs, "cora", "gcn", loss="cross_entropy", **condition)
    gains = next(found for found in part.tables if found.name == "label-noise-gains").frame
    (gain,) = gains.filter(noise_kind="pair", level=0.2).to_dicts()
    expected = corrected_test(noisy, plain)
    assert {name: gain[name] for name in expected} == pytest.approx(expected)
    (figure,) = figures.noise(part.section)
    assert list(figure.panels) == ["Cora, uniform noise", "Cora, pair noise"]
    points = figure.panels["Cora, pair noise"]["cells"]
    assert sorted(point["level"] for point in points) == [0, 0, 0.2, 0.2, 0.4, 0.4]
    assert pytest.approx(mean(noisy.values())) in [point["mean"] for point in points]


def test_the_answer_is_over_all_grids_and_on_the_seeds_that_its_winner_has():
    fill(PLAIN, models=["gat"], seeds=range(5), name="first")
    best = fill(PLAIN, models=["tag"], settings={"lr": 0.1}, name="second")
    fill(PLAIN, models=["gcn"], seeds=[0], name="third")
    report, values = api.tables(), list(scores(best, "cora", "tag").values())
    (answer,) = report.frames["answers"].to_dicts()
    assert (answer["model"], answer["seeds"]) == ("tag", 3)
    error = np.std(values, ddof=1) * (1 / 3 + 1 / 3) ** 0.5
    assert (answer["low"], answer["high"]) == pytest.approx(
        stats.t.interval(0.95, 2, mean(values), error)
    )
    assert models(report, "all-scores") == ["gat", "tag", "gcn"]


def test_a_run_that_two_grids_share_is_not_its_own_runner_up():
    fill(PLAIN, name="first")
    fill(PLAIN, name="second")
    report = api.tables()
    assert report.frames["answers"]["model", "rival"].rows() == [("tag", "gcn")]
    assert [part.section.folder for part in report.parts] == ["first", "second"]


def test_other_splits_are_answered_apart():
    fill(PLAIN)
    fill(PLAIN, settings={"split": "given"}, name="public")
    assert models(api.tables(), "answers") == ["Cora", "Cora (split=given)"]


def test_no_published_row_is_bold():
    fill(PLAIN, score=lambda spec, what: made_up(spec, what) / 2)
    found = table(api.tables(), "table4-earlier-methods")
    assert len(found.rows) > 2
    assert not any(isinstance(text, Bold) for row in found.rows for text in row)


def test_means_that_read_the_same_are_both_bold_and_a_lone_one_is_not():
    fill(PLAIN, score=lambda spec, what: 0.8 + 1e-4 * (spec.model == "tag"))
    fill(PLAIN, models=["gcn"], datasets=["citeseer"], seeds=range(5))
    main = table(api.tables(), "main-table")
    bold = [[isinstance(text, Bold) for text in row[1:]] for row in main.rows]
    assert bold == [[True, False], [True, False]]
    assert "over 3 seeds (Cora); 5 seeds (CiteSeer)." in main.notes[0]


def test_the_shipped_noise_grid_is_one_table_that_fits_a_page():
    fill(
        (Path(__file__).parents[2] / "tuning/noise.toml").read_text(), datasets=["cora"], seeds=[0]
    )
    report = api.report(figures=False)
    (part,) = report.parts
    (found,) = filter(part.leads, part.tables)
    assert [text for text, _ in found.spans] == ["", "Uniform", "Pair", "Instance"]
    assert all(all(row) for row in found.rows) and len(found.rows) > 4
    assert (report.folder / "grid/label-noise.tex").read_text().count(r"\caption") == 1


@pytest.mark.slow
def test_a_search_that_time_cut_short_says_so():
    launch_here(SEARCH, time_budget=1e-9)
    report, unfinished = api.tables(), "The search has run 1 of 8 trials so far."
    assert table(report, "answers").rows[0][-1] == unfinished
    assert unfinished in table(report, "main-table").notes
    launch_here(SEARCH)
    assert table(api.tables(), "answers").rows[0][-1] == "Nothing is missing or has failed."
