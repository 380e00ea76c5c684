"""Rows of different ages read together, through hpcgnn and through polars alone."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hpcgnn import api
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs
from tests.support import BRIEF, TINY, launch_here, run_files, stored_runs

FORMAT_1 = Path(__file__).parent / "format-1"
REFERENCE = Path(__file__).parents[2] / "results" / "reference"


@pytest.fixture
def old_rows(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    return stored_runs()


def test_a_new_row_joins_old_ones_whose_values_all_stay(old_rows):
    new = api.train(TINY, "gcn", settings=BRIEF | {"objective": "roc_auc"})
    files = sorted(run_files())
    for first in range(len(files)):
        runs = pl.read_parquet(files[first:] + files[:first]).sort("run_id")
        assert_frame_equal(runs, read_runs(Store.at("results")))
    older = runs.filter(pl.col("run_id") != new["run_id"])
    assert_frame_equal(older.select(old_rows.columns), old_rows.sort("run_id"))
    assert older["test_roc_auc"].is_null().all() and 0 < new["test_roc_auc"] <= 1
    assert new["val_score"] == new["val_roc_auc"] == pytest.approx(max(new["val_roc_auc_curve"]))


def test_reading_and_a_launch_with_nothing_to_train_change_no_row(old_rows):
    contents = {path: path.read_bytes() for path in run_files()}
    launch_here(Path("grid.toml").read_text())
    api.tables()
    assert {path: path.read_bytes() for path in run_files()} == contents


def test_old_runs_and_ensembles_get_their_objective_and_its_scores():
    settings = BRIEF | {"objective": "macro_f1", "trials": 2}
    search = "search = { ensemble = 2, space.dropout = [0, 0.5] }"
    launch_here(search, datasets=[TINY], models=["gcn"], settings=settings)
    api.train(TINY, "gcn", settings=BRIEF)
    expected = stored_runs().sort("run_id").select("objective", "val_score", "test_score")
    old_columns = pl.read_parquet_schema(next(FORMAT_1.glob("results/runs/*")))
    for path in run_files():
        pl.read_parquet(path.read_bytes()).select(*old_columns).write_parquet(path)
    assert sorted(expected["objective"]) == ["accuracy", *["macro_f1"] * 3]
    assert_frame_equal(read_runs(Store.at("results"), expected.columns), expected)


@pytest.mark.parametrize("position", [0, -1])
@pytest.mark.parametrize("source", [FORMAT_1 / "results", REFERENCE], ids=["format 1", "reference"])
def test_a_store_opens_whole_beside_a_row_with_an_unknown_column(source, position):
    shutil.copytree(source, "results", ignore=shutil.ignore_patterns("report", "artifacts"))
    runs = sum(len(pl.read_parquet(path, columns=["run_id"])) for path in run_files())
    path = sorted(run_files())[position]
    pl.read_parquet(path.read_bytes()).with_columns(later=1).write_parquet(path)
    status = api.status()
    assert status.damaged == []
    assert all(status.contents.tally(plan.run_ids).missing == 0 for plan in status.plans)
    assert len(read_runs(Store.at("results"), ["val_score"]).drop_nulls()) == runs


def test_a_table_that_is_no_run_counts_as_damaged(old_rows):
    store = Store.at("results")
    pl.DataFrame({"other": [1]}).write_parquet(store.run_path("0"))
    assert (len(read_runs(store)), store.damaged) == (len(old_rows), {store.run_path("0")})
