from collections import Counter
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.errors import HpcgnnError

GRID = """\
datasets = ["cora"]
models = ["gcn", "mlp"]
seeds = [0, 1]
[settings]
epochs = 7
[vary]
hidden = [[8], [16, 16]]
lr = [0.1, 0.01]
"""


def plan(text, encoding="utf-8", **options):
    Path("mine.toml").write_text(text, encoding=encoding)
    return api.plan("mine.toml", **options).sweep


def models_by_experiment(sweep):
    return {(cell.experiment, cell.model) for cell in sweep.plan.cells}


def test_full_holds_both_papers_and_shares_the_clean_runs():
    full, paper = api.plan("full").sweep, api.plan("paper").sweep
    assert len(paper.runs) == 7 * 6 * 5
    assert paper.runs.keys() < full.runs.keys()
    assert len(full.runs) == 7 * 5 * (6 + 6 + 1 + 6 * 8 + 1)
    assert Counter(cell.role for cell in full.plan.cells) == {
        "main": 49,
        "ablation": 49,
        "noise": 420,
    }
    assert [budget for _, budget in full.studies] == [20] * (7 * 6 * 5)
    assert not Path("results").exists()


def test_vary_crosses_its_lists_and_drops_what_a_model_ignores():
    sweep = plan(GRID)
    assert Counter(spec.model for spec in sweep.runs.values()) == {"gcn": 8, "mlp": 4}
    assert {spec.settings.epochs for spec in sweep.runs.values()} == {7}


def test_options_replace_lists_and_fix_varied_settings():
    fixed = {"lr": 0.5, "hidden": [4], "epochs": 9}
    sweep = plan(GRID, datasets=["citeseer"], models=["tag"], seeds=[5, 5], settings=fixed)
    (spec,) = sweep.runs.values()
    assert str(spec) == "citeseer tag seed 5"
    assert (spec.settings.lr, spec.settings.hidden, spec.settings.epochs) == (0.5, (4,), 9)


def test_chosen_models_keep_to_their_own_experiments():
    sweep = api.plan("full", models=["mlp", "one-layer"], datasets=["generated"]).sweep
    assert models_by_experiment(sweep) == {("only MLP", "mlp"), ("one-layer GCN", "one-layer")}
    assert models_by_experiment(api.plan("paper", models=["mlp"]).sweep) == {("main", "mlp")}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GRID, "utf-8-sig"),
        (GRID.replace("\n", "\r\n"), "utf-8"),
        (GRID.replace("= 7", "= 7.0"), "utf-8"),
        (GRID.replace("[0, 1]", "[0.0, 1.0]"), "utf-8"),
        ("# My grid\n\n" + GRID.replace("\n", " \n\n  "), "utf-8"),
    ],
)
def test_a_grid_as_editors_save_it_gives_the_same_runs(text, encoding):
    assert plan(text, encoding).runs == plan(GRID).runs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID.replace("models", "model"), "Did you mean 'models'"),
        (GRID.replace("epochs", "epoch"), "Did you mean 'epochs'"),
        (GRID.replace('"gcn"', '"gnc"'), "Did you mean 'gcn'"),
        (GRID.replace("[settings]\n", ""), r"belongs under \[settings\]"),
        (GRID.replace("epochs = 7", "seeds = [3]"), r"belongs above \[settings\]"),
        (GRID.replace("[0, 1]", "[]"), "seeds: List should have at least 1"),
        (GRID.replace("[0.1, 0.01]", "0.1"), "vary.lr: Input should be a valid list"),
        (GRID.replace('"cora"', "cora"), "line 1"),
        (GRID.replace('datasets = ["cora"]', ""), "names no datasets"),
        (GRID + f"k = {[*range(1, 200)]}\npatience = {[*range(1, 200)]}", "100,000 at most"),
        ("My grid\n" + GRID, "line 1.*'My grid'.*# comment"),
        (GRID.replace("epochs = 7", "dropout = 0,5"), "line 5.*decimals with a point"),
        (GRID.replace("[0.1, 0.01]", "[0,1, 0,01]"), "line 8.*decimals with a point"),
        (GRID.replace("[0, 1]", "[0; 1]"), "line 3.*lists take commas"),
        (GRID.replace('"cora"', "“cora”"), "straight quotes"),
        (GRID.replace("epochs =", "epochs\xa0="), r"epochs\\xa0="),
        (GRID.replace("[settings]", "[Settings]"), "Did you mean 'settings'"),
        (GRID.replace("[0, 1]", "[0, 1.5]"), "seeds.1"),
        ("\n", "It is empty"),
    ],
    ids=range(19),
)
def test_a_bad_grid_is_explained(text, message):
    with pytest.raises(HpcgnnError, match=message):
        plan(text)


@pytest.mark.parametrize(
    ("name", "message"), [("ful", "Did you mean 'full'"), ("~gone/a.toml", "No such file")]
)
def test_a_missing_grid_is_explained(name, message):
    with pytest.raises(HpcgnnError, match=message):
        api.plan(name)


def test_a_searchs_counts_may_have_zero_decimals():
    text = 'datasets = ["cora"]\nmodels = ["gcn"]\nseeds = [0]\n[search]\ntrials = 3.0\n'
    sweep = plan(text + "[search.space]\nlr = [0.1, 0.01]")
    assert [budget for _, budget in sweep.studies] == [3]
