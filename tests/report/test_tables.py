import statistics
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hpcgnn import api
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import RunRequest
from hpcgnn.report.papers.published import published_numbers
from hpcgnn.report.significance import holm
from hpcgnn.report.table import Bold
from hpcgnn.store.failures import Failure
from hpcgnn.store.layout import Store
from tests.report.stores import STUDY, cell, fill, made_up, scores, table
from tests.search.test_search import SEARCH
from tests.support import TINY, launch_here, stored_runs

PLAIN = 'datasets = ["cora"]\nmodels = ["tag", "gcn"]\nseeds = [0, 1, 2]\n'


def spread(by_seed):
    values = [100 * value for value in by_seed.values()]
    return f"{statistics.mean(values):.1f}±{statistics.stdev(values):.1f}"


def corrected_test(first, second, overlap=1 / 3):
    differences = [first[seed] - second[seed] for seed in first.keys() & second.keys()]
    count, mean = len(differences), statistics.mean(differences)
    error = (statistics.variance(differences) * (1 / count + overlap)) ** 0.5
    low, high = stats.t.interval(0.95, count - 1, mean, error)
    p = 2 * stats.t.sf(abs(mean / error), count - 1)
    return {"seeds": count, "difference_mean": mean, "low": low, "high": high, "p": p}


def holm_by_definition(values):
    ordered = sorted(values)
    steps = [(len(values) - env) * p for env, p in enumerate(ordered)]
    return [min(1, max(steps[: ordered.index(p) + 1])) for p in values]


@pytest.fixture
def partial():
    """A study that lacks one run of gat and has one diverged run of tag."""
    gaps = []

    def skip(spec):
        is_clean = spec.settings.head == "mlp" and not spec.settings.feature_noise
        if is_clean and str(spec) in ("cora gat seed 1", "cora tag seed 3"):
            gaps.append(spec)
        return spec in gaps

    specs = fill(STUDY, skip=skip)
    Failure.record(Store.at("results"), RunRequest(gaps[0]), "diverged", "loss became nan")
    return specs, api.tables()


def test_cells_are_means_over_the_finished_seeds_of_their_own_role(partial):
    specs, report = partial
    accuracy, metrics, noise = (
        table(report, name) for name in ("table1-accuracy", "table3-metrics", "feature-noise")
    )
    assert accuracy.header == ["Dataset", "", "tag", "gcn", "gat"]
    for dataset in ("cora", "citeseer"):
        for model in accuracy.header[2:]:
            for part in ("train", "val", "test"):
                shown = cell(accuracy, dataset, part, column=model)
                assert shown == spread(scores(specs, dataset, model, part))
                assert isinstance(shown, Bold) == ((part, model) == ("test", "tag"))
            f1 = scores(specs, dataset, model, "test f1")
            assert cell(metrics, dataset, model, column="Macro F1") == spread(f1)
            assert cell(metrics, dataset, model, column="Seconds") == f"{1 + np.mean([*f1]):.1f}"
            for level in (0, 0.2, 0.4):
                noisy = scores(specs, dataset, model, feature_noise=level)
                shown = cell(noise, dataset, model, column=f"{level or 'Clean'}")
                assert shown.startswith(spread(noisy))
    assert ["Cora", "seeds", "3 of 4", "4", "3 of 4"] in accuracy.rows
    assert cell(noise, "Cora", "gat", column="Clean").endswith("(3 of 4)")


def test_gaps_are_listed_with_their_causes(partial):
    _, report = partial
    rows = table(report, "gaps").rows
    assert ["Cora", "main", "tag", "3", "failed: loss became nan", "1"] in rows
    assert ["Cora", "main", "gat", "1", "missing", "1"] in rows
    assert "Failed: 1. Missing: 1." in report.notes[0]


def test_gains_are_paired_by_seed(partial):
    specs, report = partial
    gains = table(report, "table2-gains")
    assert len(gains.frame) == 2 * 3 * 2
    for row in gains.frame.iter_rows(named=True):
        ablated = (
            {"model": "mlp"} if row["over"] == "mlp" else {"model": row["model"], "head": "none"}
        )
        expected = corrected_test(
            scores(specs, row["dataset"], row["model"]), scores(specs, row["dataset"], **ablated)
        )
        assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert cell(gains, "cora", "only MLP", "published", column="tag") == "+12.0"


def test_an_ablation_is_shown_without_its_main_model():
    specs = fill(STUDY, skip=lambda spec: spec.settings.head == "mlp")
    shown = cell(table(api.tables(), "ablations"), "gcn (only GNN)", column="Cora")
    assert shown == spread(scores(specs, "cora", "gcn", head="none"))


def test_a_noise_experiment_s_clean_run_is_the_paper_s_model_where_its_settings_are():
    fill("""
        datasets = ["cora"]
        models = ["sage", "gcn"]
        [[experiments]]
        name = "noise at class C"
        settings = { hidden = [550, 550, 550], head_hidden = 700 }
        vary = { label_noise = [0, 0.4] }
    """)
    frames = api.tables().frames
    models = frames["table1-accuracy"]["model"].to_list()
    assert models == ["sage (class C)", "gcn"]
    assert frames["measured-and-published"]["model"].to_list() == ["gcn"]


def test_pairs_get_the_corrected_test_and_holm_s_correction(partial):
    specs, report = partial
    frame = report.frames["paired-tests"]
    pairs = list(combinations(["tag", "gcn", "gat"], 2))
    expected = [
        corrected_test(*(scores(specs, "citeseer", model) for model in pair)) for pair in pairs
    ]
    actual = frame.filter(dataset="citeseer")
    assert actual.select("model", "other").rows() == pairs
    for row, wanted in zip(actual.iter_rows(named=True), expected, strict=True):
        assert {name: row[name] for name in wanted} == pytest.approx(wanted)
    assert actual["p_holm"].to_list() == pytest.approx(
        holm_by_definition([e["p"] for e in expected])
    )
    too_few = frame.filter(dataset="cora", model="tag", other="gat")
    assert too_few.select("seeds", "p", "p_holm", "low").row(0) == (2, None, None, None)


def test_a_given_split_gets_the_plain_paired_test():
    specs = fill(PLAIN, settings={"split": "given"})
    tag, gcn = (list(scores(specs, "cora", model).values()) for model in ("tag", "gcn"))
    assert api.tables().frames["paired-tests"]["p"][0] == pytest.approx(
        stats.ttest_rel(tag, gcn).pvalue
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_s_correction_follows_its_definition(values):
    frame = pl.DataFrame({"family": ["a"] * len(values) + ["b"], "p": [*values, 0.01]})
    assert holm(frame, "family")["p_holm"].to_list() == pytest.approx(
        [*holm_by_definition(values), 0.01]
    )


def test_the_answers_claim_no_more_than_the_seeds_allow(partial):
    _, report = partial
    best = table(report, "best-models")
    assert cell(best, "citeseer", "tag", column="Lead significant?").startswith("yes")
    # On Cora, tag diverged on one seed.
    (verdict,) = (row[1:3] for row in best.rows if row[0] == "Cora")
    assert verdict[0] == "tag ×3, gcn ×1" and verdict[1].startswith("no: the splits")
    fill(PLAIN, seeds=[0, 1], out="two")
    assert table(api.tables("two"), "best-models").rows[0][2] == "too few seeds (needs 3)"
    (noise,) = report.frames["noise-resistance"].to_dicts()
    assert (noise["most_accurate"], noise["smallest_drop"], noise["level"]) == ("gcn", "gcn", 0.4)
    assert noise["drop"] == pytest.approx(0.04, abs=0.01)
    assert table(report, "mean-ranks").rows[0] == ["tag", "1.00", "2"]


def test_the_best_model_is_chosen_on_validation():
    fill(PLAIN, score=lambda spec, what: 1 - made_up(spec) if what == "val" else made_up(spec))
    assert table(api.tables(), "best-models").rows[0][1:3] == ["gcn", "no lead on test"]


def test_identical_differences_prove_nothing():
    fill(PLAIN, score=lambda spec, what: 0.5 + 0.1 * (spec.model == "tag") + spec.seed / 100)
    assert table(api.tables(), "best-models").rows[0][2].startswith("no")


def test_other_settings_get_a_section_of_their_own_and_say_so():
    first = fill(PLAIN)
    fill(PLAIN, settings={"lr": 1e-4, "threads": 1, "label_noise": 0}, seeds=[0])
    patient = fill(PLAIN, settings={"patience": 100})
    report = api.tables()
    sections = [(part.section.folder, part.title) for part in report.parts]
    assert sections == [("grid", "grid"), ("grid-patience-100", "grid (patience=100)")]
    for number, specs in enumerate((first, patient)):
        accuracy = table(report, "table1-accuracy", number)
        assert cell(accuracy, "cora", "test", column="gcn") == spread(scores(specs, "cora", "gcn"))
        assert ("Differs from the papers' protocol: patience=100." in accuracy.notes) == number


def test_runs_at_one_level_of_noise_say_so_and_get_no_published_number():
    fill(PLAIN + "[vary]\nlabel_noise = [0.3]")
    report = api.tables()
    protocol = "30% uniform noise on the training labels"
    for name in ("main-table", "table1-accuracy", "paired-tests"):
        assert str(table(report, name).notes).count(protocol) == 1
    assert protocol in str(table(report, "answers").rows)
    assert all(
        protocol in figure.caption for figure in report.parts[0].make_figures([]) if figure.panels
    )
    assert not report.frames.keys() & {"measured-and-published", "label-noise"}


def test_varied_settings_are_models_of_their_own():
    specs = fill(PLAIN + "[vary]\nk = [1, 2]")
    accuracy = table(api.tables(), "table1-accuracy")
    assert accuracy.header[2:] == ["tag (k=1)", "tag (k=2)", "gcn"]
    assert cell(accuracy, "cora", "test", column="tag (k=2)") == spread(
        scores(specs, "cora", "tag", k=2)
    )
    assert cell(accuracy, "cora", "seeds", column="gcn") == "3"


def test_changed_data_under_one_name_stays_apart_and_gets_no_published_number(data, small_graph):
    expected = {}
    for version in (1, 2):
        data.add("cora", replace(small_graph, features=small_graph.features * version))
        expected[f"Cora (version {version})"] = spread(scores(fill(PLAIN), "cora", "gcn"))
    report = api.tables()
    accuracy = table(report, "table1-accuracy")
    assert {label: cell(accuracy, label, "test", column="gcn") for label in expected} == expected
    assert "published" not in str([(t.header, t.rows) for t in report.parts[0].tables])


def test_an_imported_pubmed_of_the_right_size_is_the_real_one(real_data):
    api.import_dataset("pubmed", real_data / "pubmed.npz")
    specs = fill(PLAIN, datasets=["pubmed", TINY], name="paper")
    beside = table(api.tables(), "measured-and-published")
    difference = 100 * statistics.mean(scores(specs, "pubmed", "tag").values()) - 87
    assert [row[0] for row in beside.rows] == ["PubMed"] * 2
    assert beside.rows[0][4:] == ["87", f"{difference:.1f}".replace("-", "−")]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (("gnn-mlp", 1, "citeseer", "gen", "test_accuracy"), 74),
        (("gnn-mlp", 1, "wikics", "gcn", "train_accuracy"), 73),
        (("gnn-mlp", 2, "cora", "gen", "gain_over_only_gnn"), 23),
        (("gnn-mlp", 3, "wikics", "gen", "train_seconds"), 123_079),
        (("gnn-mlp", 4, "amazon-photo", "GNN+MLP", "test_accuracy"), 95),
        (("one-layer", 2, "amazon-photo", "one-layer", "nodes"), 7487),
        (("one-layer", 3, "cora", "one-layer", "test_accuracy"), 87.25),
        (("one-layer", 4, "coauthor-cs", "Co-training", "test_accuracy"), 91.6),
    ],
)
def test_published_numbers_are_the_papers(key, value):
    assert [row[-1] for row in published_numbers().iter_rows() if row[:-1] == key] == [value]


@pytest.mark.slow
def test_a_search_counts_with_its_choice_and_ensemble_and_never_its_trials():
    ended = launch_here(SEARCH, seeds=[0, 1])
    accuracy, runs = table(api.tables(), "table1-accuracy"), stored_runs()
    assert accuracy.header[2:] == ["best", "ensemble"]
    for column, role in (("best", "choice"), ("ensemble", "ensemble")):
        ids = [getattr(study.conclusions[0], role) for study in ended.contents.studies.values()]
        chosen = runs.filter(pl.col("run_id").is_in(ids)).select("seed", "test_accuracy")
        assert cell(accuracy, TINY, "test", column=column) == spread(dict(chosen.rows()))
    launch_here(SEARCH, settings={"trials": 9})
    assert api.tables().frames["table1-accuracy"]["seeds"].sort().to_list() == [1, 1, 2, 2]


def test_a_store_with_no_finished_run_lists_what_is_missing():
    fill(STUDY, skip=lambda spec: True)
    report = api.report()
    assert "Missing: 104." in report.notes[0]
    waiting = "0 of 52 finished, 52 still running or not begun."
    assert table(report, "answers").rows[0] == ["Cora", "No result yet", waiting]


def test_an_empty_store_says_what_to_run():
    with pytest.raises(HpcgnnError, match="hpcgnn launch"):
        api.report()


def test_one_configuration_is_one_cell_however_it_was_spelt():
    fill(PLAIN + "[vary]\ndropout = [0, 0.5]", seeds=[0])
    specs = fill(PLAIN)
    accuracy = table(api.tables(), "table1-accuracy")
    assert "gcn" not in accuracy.header
    shown = cell(accuracy, "cora", "test", column="gcn (dropout=0.0)")
    assert shown == spread(scores(specs, "cora", "gcn"))


def test_an_ablation_pairs_with_a_model_that_spells_out_a_default():
    fill(STUDY.replace('name = "main"', 'name = "main"\nvary = { dropout = [0, 0.5] }'))
    pairs = api.tables().frames["gains"].filter(dataset="cora").select("over", "model").rows()
    assert [pair for pair in pairs if "gcn" in pair[1]] == [
        ("head=none", "gcn (dropout=0.0)"),
        ("mlp", "gcn (dropout=0.0)"),
        ("mlp", "gcn (dropout=0.5)"),
    ]


def test_an_experiment_s_own_objective_chooses_its_best_model():
    grid = PLAIN + '[[experiments]]\nname = "f1"\nsettings = { objective = "macro_f1" }'
    fill(grid, score=lambda spec, what: 1 - made_up(spec) if what == "val f1" else made_up(spec))
    assert table(api.tables(), "best-models").rows[0][1] == "gcn"


def test_a_study_without_a_finished_trial_has_failed():
    launch_here(SEARCH, settings={"lr": 1e30, "trials": 2})
    gaps = api.tables().frames["gaps"]
    assert set(gaps.select("state", "cause").rows()) == {("failed", "no trial finished")}
