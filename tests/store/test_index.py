"""The index saves reading, and never changes what is read."""

import os
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hpcgnn import api
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.index import INDEXED
from hpcgnn.store.runs import index_runs, read_runs, upgrade_runs
from tests.support import BRIEF, TINY, launch_here, run_files, stored_runs


@pytest.fixture
def store(monkeypatch):
    for module in ("index", "runs"):
        monkeypatch.setattr(f"hpcgnn.store.{module}.FEWEST_RUNS", 2)
    return launch_here("seeds = [0, 1, 2]", datasets=[TINY], models=["gcn"], settings=BRIEF).store


def assert_agrees_with_the_files(store):
    assert_frame_equal(read_runs(store, INDEXED), stored_runs().select(INDEXED).sort("run_id"))


def test_status_opens_no_run_that_a_launch_has_indexed(store, monkeypatch):
    assert_agrees_with_the_files(store)
    monkeypatch.setattr("polars.scan_parquet", lambda *_, **__: pytest.fail("a run was opened"))
    assert len(api.status().contents.finished) == 3


def test_runs_that_come_go_or_break_after_indexing_are_seen(store):
    gone, broken, _ = run_files()
    new = api.train(TINY, "mlp", settings=BRIEF, out="other")["run_id"]
    Path(f"other/runs/{new}.parquet").rename(store.run_path(new))
    gone.unlink()
    assert_agrees_with_the_files(store)
    status = broken.stat()
    broken.write_bytes(bytes(status.st_size))
    os.utime(broken, ns=(0, status.st_mtime_ns + 10**9))
    index_runs(store)
    assert api.status().damaged == [broken.absolute()]


@pytest.mark.parametrize("content", [b"", b"PAR1 and no more", None])
def test_a_damaged_index_is_passed_over_and_written_again(store, content):
    (path,) = Path("results/index").iterdir()
    if content is None:
        pl.DataFrame({"other": [1]}).write_parquet(path)
    else:
        path.write_bytes(content)
    assert_agrees_with_the_files(store)
    index_runs(store)
    assert len(pl.read_parquet(path)) == 3


def test_an_older_row_is_still_upgraded_and_a_newer_one_refused(store):
    older, newer, _ = run_files()
    pl.read_parquet(older.read_bytes()).drop("val_roc_auc").write_parquet(older)
    upgrade_runs(store)
    assert len(stored_runs()) == 3
    later = pl.lit(99, pl.Int64)
    pl.read_parquet(newer.read_bytes()).with_columns(format_version=later).write_parquet(newer)
    index_runs(store)
    with pytest.raises(HpcgnnError, match="newer hpcgnn"):
        api.status()
