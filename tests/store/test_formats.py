"""A store of each format, and a dataset cache in format 1, must open whole in every later version.

Both stores hold the grid in `format-1`. That of format 2 was packed five files at a time.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hpcgnn import api
from hpcgnn.store.artifacts import read_artifact
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs
from hpcgnn.store.schema import SCHEMA
from tests.support import launch_here, run_files, stored_runs


@pytest.fixture(autouse=True, params=["format-1", "format-2"])
def fixture_copy(tmp_path, request):
    here, but_results = Path(__file__).parent, shutil.ignore_patterns("results")
    shutil.copytree(here / "format-1", tmp_path, ignore=but_results, dirs_exist_ok=True)
    shutil.copytree(here / request.param / "results", tmp_path / "results")


def test_every_record_and_run_is_read():
    status, store = api.status(), Store.at("results")
    assert status.damaged == []
    assert status.contents.tally(status.plans[0].run_ids) == (8, 1, 0)
    assert [failure.kind for failure in status.contents.failures.values()] == ["diverged"]
    (study,) = status.contents.studies.values()
    assert (len(study.trials), len(study.conclusion(3).members)) == (3, 2)
    runs = read_runs(store)
    assert (len(runs), runs.columns) == (12, SCHEMA.names)
    artifacts = [name.split(".") for name in store.names_in("artifacts", ".npz")]
    assert len(artifacts) >= 10 and all(read_artifact(store, *artifact) for artifact in artifacts)


def test_the_datasets_have_their_content_and_ids(data):
    for dataset in api.status().plans[0].datasets.values():
        assert data.find(dataset.name) == dataset
        assert data.load(dataset).fingerprint() == dataset.fingerprint
    assert data.node_ids(data.find("shop")).head(2).to_list() == ["item 000", "item 001"]


def test_the_same_grid_finds_its_runs_and_a_new_run_joins_them():
    planned, files = api.plan("grid.toml"), run_files()
    assert (planned.to_train, planned.to_search) == ([], [])
    launch_here(Path("grid.toml").read_text(), datasets=["shop"], models=["one-layer"], seeds=[1])
    assert files.items() < run_files().items()
    assert len(stored_runs()) == 13


def test_it_reports_and_predicts(data):
    assert len(api.tables().frames["table1-accuracy"])
    clean = stored_runs().filter(dataset="shop", label_noise=0, feature_noise=0)
    (stored,) = clean.top_k(1, by="val_accuracy")["predictions"]
    names = np.array(data.load(data.find("shop")).class_names)
    assert api.predict("shop")["prediction"].to_list() == names[stored].tolist()
