"""Archives of small files, and files that expire."""

import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from hpcgnn import api
from hpcgnn.store.artifacts import has_artifact, read_artifact, write_artifact
from hpcgnn.store.expiry import DAYS_KEPT, expire, renew
from hpcgnn.store.layout import Store
from hpcgnn.store.upkeep import tidy, tidying
from tests.support import BRIEF, TINY, launch_here, wait_for


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("hpcgnn.store.batches.FILES_OF_A_BATCH", 3)


@pytest.fixture
def store():
    store = Store.at("results")
    for number in range(3):
        for kind in ("embeddings", "state"):
            write_artifact(store, f"{number}", kind, {"values": np.full(9, number, np.uint8) + 65})
    return store


def suffixes(folder):
    return sorted(path.name.partition(".")[2] for path in Path("results", folder).iterdir())


def test_artifacts_are_archived_during_a_launch_but_checkpoints_are_not(store, monkeypatch):
    monkeypatch.setattr("hpcgnn.store.upkeep._SECONDS_BETWEEN_ROUNDS", 0.01)
    with tidying(store):
        wait_for(lambda: suffixes("artifacts") == [*["state.npz"] * 3, "zip"], seconds=20)
    assert [read_artifact(store, key, "embeddings")["values"][0] for key in "012"] == [65, 66, 67]
    assert has_artifact(store, "1", "embeddings") and not has_artifact(store, "1", "model")


def test_damage_in_an_archive_costs_that_file_alone(store):
    tidy(store)
    (archive,) = Path("results/artifacts").glob("*.zip")
    archive.write_bytes(archive.read_bytes().replace(b"B" * 9, b"?" * 9))
    assert read_artifact(store, "1", "embeddings") is None
    assert [path.name for path in store.set_damaged_aside()] == [archive.name]
    assert [has_artifact(store, key, "embeddings") for key in "012"] == [True, False, True]


def test_archived_failures_and_plans_still_count():
    for seed in range(3):
        options = {"datasets": [TINY], "models": ["gcn"], "settings": BRIEF | {"lr": 1e30}}
        launch_here(f"seeds = [{seed}]", **options)
    assert launch_here("seeds = [0]", **options).to_train == []
    assert suffixes("failures") == suffixes("plans") == ["zip"]
    status = api.status()
    assert (len(status.plans), len(status.contents.failures)) == (3, 3)


def test_a_search_leaves_no_artifact_in_an_archive_that_it_would_have_deleted():
    def on_event(_):
        tidy(Store.at("results"))

    grid = "search = { prune = false, ensemble = 0, space.dropout = [0.1, 0.2, 0.3] }"
    settings = BRIEF | {"trials": 3}
    store = launch_here(grid, on_event, datasets=[TINY], models=["gcn"], settings=settings).store
    assert len(store.names_in("artifacts", ".probabilities.npz")) == 1


def days_later(monkeypatch, days):
    then = time.time() + days * 24 * 3600
    monkeypatch.setattr("hpcgnn.store.expiry.time", SimpleNamespace(time=lambda: then))


@pytest.mark.parametrize("days", [DAYS_KEPT - 1, DAYS_KEPT + 1])
def test_replaced_imports_and_old_submissions_expire(data, small_graph, monkeypatch, days):
    replaced = data.add("mine", data.load(data.find("generated:nodes=90")))
    data.pin(replaced)
    data.pin(current := data.add("mine", small_graph))
    Store.at("results").write_record("submissions", "old", {})
    days_later(monkeypatch, days)
    api.train(TINY, "gcn", settings=BRIEF)
    is_kept = days < DAYS_KEPT
    assert data.pin_path(replaced).exists() == is_kept
    assert Path("results/submissions/old.json").exists() == is_kept
    assert data.pin_path(current).exists()


def test_a_file_that_is_used_again_expires_later(monkeypatch):
    used, unused = Path("folder/used"), Path("folder/unused")
    used.parent.mkdir()
    used.touch()
    unused.touch()
    time.sleep(0.05)
    days_later(monkeypatch, DAYS_KEPT)
    time.sleep(0.05)
    renew(used)
    expire(used.parent)
    assert (used.exists(), unused.exists()) == (True, False)
