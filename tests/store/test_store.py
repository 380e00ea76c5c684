import errno
import json
import os
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from hpcgnn import api
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.spec import RunSpec
from hpcgnn.store.layout import Store
from hpcgnn.store.schema import write_run
from hpcgnn.train.loop import fit
from tests.support import BRIEF, TINY, stored_runs


def train(model="gcn", seed=0, retry_failed=False, **changes):
    return api.train(TINY, model, seed=seed, settings=BRIEF | changes, retry_failed=retry_failed)


def test_unlike_runs_read_as_one_frame(data):
    train("gen", label_noise=0.1, label_noise_kind="pair", patience=9, precision="fp32", threads=1)
    train("mlp")
    train("one-layer")
    gen, mlp, one_layer = stored_runs().iter_rows(named=True)
    expected = {
        "dataset": TINY,
        "model": "gen",
        "seed": 0,
        "hidden": [8, 8],
        "head": "mlp",
        "head_hidden": 8,
        "epochs": 5,
        "patience": 9,
        "lr": 0.01,
        "weight_decay": 0,
        "dropout": 0,
        "norm": "none",
        "residual": False,
        "feature_noise": 0,
        "label_noise": 0.1,
        "split": "random",
        "precision": "fp32",
        "workers": 1,
        "threads": 1,
        "epochs_run": 5,
        "format_version": 2,
        "precision_used": "fp32",
        "dataset_fingerprint": data.find(TINY).fingerprint,
        "dataset_origin": "generated",
    }
    assert {name: gen[name] for name in expected} == expected
    assert json.loads(gen["settings_json"])["label_noise_kind"] == "pair"
    assert (len(gen["train_loss"]), len(gen["predictions"])) == (5, 200)
    assert (mlp["hidden"], mlp["test_loss"], mlp["precision"]) == (None, None, "auto")
    assert len(one_layer["test_accuracy_curve"]) == 5


@pytest.mark.parametrize("has_links", [True, False])
def test_the_first_write_of_a_run_wins(data, small_graph, has_links, monkeypatch):
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", failing(errno.EPERM))
    spec, store = RunSpec.of(data.find(TINY), "gcn", 0, BRIEF), Store.at("results")
    result = fit(small_graph, "gcn", spec.settings)
    write_run(store, spec, replace(result, train_seconds=1))
    write_run(store, spec, replace(result, train_seconds=2))
    assert stored_runs()["train_seconds"].to_list() == [1]
    assert not list(Path("results/tmp").iterdir())


def test_a_finished_run_is_not_trained_again(monkeypatch):
    first = train()
    monkeypatch.setattr("hpcgnn.execute.fit", lambda *_, **__: pytest.fail("trained again"))
    assert train(threads=1) == first


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_full_disk_is_named_and_leaves_no_part_of_a_run(monkeypatch):
    train(seed=0)
    monkeypatch.setattr("pyarrow.parquet.write_table", failing(errno.ENOSPC))
    with pytest.raises(HpcgnnError, match="No space left on device"):
        train(seed=1)
    assert stored_runs()["seed"].to_list() == [0]
    assert not list(Path("results/tmp").iterdir())


@pytest.mark.parametrize("kept_bytes", [0, 100, -3])
def test_a_damaged_run_costs_no_other_and_is_trained_again(kept_bytes):
    rows = [train(seed=seed) for seed in range(3)]
    path = Store.at("results").run_path(rows[1]["run_id"])
    path.write_bytes(path.read_bytes()[:kept_bytes])
    status = api.status()
    assert (len(status.contents.finished), status.damaged) == (2, [path])
    assert train(seed=1)["train_loss"] == rows[1]["train_loss"]
    assert len(stored_runs()) == 3
    assert Path("results/damaged", path.name).exists()


def test_a_diverged_run_stays_failed_until_it_is_retried():
    for retry_failed, attempts in ((False, 1), (False, 1), (True, 2)):
        with pytest.raises(HpcgnnError, match="diverged"):
            train(lr=1e30, retry_failed=retry_failed)
        assert len(list(Path("results/failures").iterdir())) == attempts
    assert not Path("results/runs").exists()


def test_an_error_is_recorded_and_tried_again_next_time(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hpcgnn.execute.fit", lambda *_, **__: 1 / 0)
        with pytest.raises(HpcgnnError, match="ZeroDivisionError"):
            train()
    (failure,) = api.status().contents.failures.values()
    assert "1 / 0" in failure.traceback
    train()
    assert not api.status().contents.failures


def test_a_newer_store_is_refused_and_left_alone():
    path = Store.at("results").run_path(train()["run_id"])
    pl.read_parquet(path).with_columns(format_version=pl.lit(99, pl.Int64)).write_parquet(path)
    with pytest.raises(HpcgnnError, match="newer hpcgnn"):
        train()
    assert path.exists()


def test_a_record_that_goes_stale_on_nfs_is_read_again(monkeypatch):
    store = Store.at("results")
    store.write_record("notes", "a", {"text": "whole"})
    reads = iter([failing(errno.ESTALE), Path.read_bytes])
    monkeypatch.setattr(Path, "read_bytes", lambda path: next(reads)(path))
    assert list(store.read_records("notes", dict)) == [{"text": "whole"}]


def test_a_damaged_plan_is_written_again():
    api.train(TINY, "gcn", settings=BRIEF)
    (plan,) = Path("results/plans").iterdir()
    plan.write_text("{")
    api.train(TINY, "gcn", settings=BRIEF)
    assert len(api.status().plans) == 1
