import csv
import io
import json
import shutil
import ssl
import subprocess

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.datasets import HeterophilousGraphDataset, WikiCS
from torch_geometric.io import read_npz, read_planetoid_data

from benchmarks.stock import edge_index_of
from hpcgnn import api
from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.graph import TEST, TRAIN, VAL, as_dense
from hpcgnn.data.upstream import read_benchmark_npz, read_wikics
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.expand import Overrides, expand
from hpcgnn.plan.grid import load_grid
from tests.support import finish, hpcgnn, serving, start

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_equals_pyg(graph, expected):
    edges = {(a, b) for a, b in expected.edge_index.T.tolist() if a != b}
    assert sorted(map(tuple, edge_index_of(graph).T.tolist())) == sorted(edges)
    assert np.array_equal(as_dense(graph.features), expected.x)
    assert np.array_equal(graph.labels, expected.y)
    assert ("train_mask" in expected) == bool(len(graph.given_splits))
    if "train_mask" in expected:
        for code, name in ((TRAIN, "train_mask"), (VAL, "val_mask"), (TEST, "test_mask")):
            assert ((graph.given_splits == code) == expected[name].numpy().T).all()


def test_the_catalogue_holds_the_pinned_sources(real_data):
    rows = csv.reader((real_data / "sources.tsv").read_text().splitlines()[1:], delimiter="\t")
    assert {tuple(row) for row in rows} == {
        (name, f"{source.address}/{file}", blob)
        for name, source in CATALOGUE.items()
        for file, blob in source.files.items()
    }


@pytest.mark.parametrize(
    "name", ["cora", "citeseer", "amazon-photo", "amazon-computers", "coauthor-cs"]
)
def test_real_graphs_equal_pyg_s(name, mirror, upstream_files, data):
    (dataset,) = api.fetch_datasets([name])
    graph, source = data.load(dataset), CATALOGUE[name]
    assert graph.size == source.size
    if source.format == "planetoid":
        assert_equals_pyg(graph, read_planetoid_data(str(upstream_files), name))
    else:
        assert_equals_pyg(graph, read_npz(upstream_files / next(iter(source.files))))


@pytest.mark.parametrize("name", ["minesweeper", "tolokers", "squirrel-filtered"])
def test_heterophilous_graphs_equal_pyg_s(name, mirror, upstream_files, data, tmp_path):
    (dataset,) = api.fetch_datasets([name])
    graph, (file,) = data.load(dataset), CATALOGUE[name].files
    assert graph.size == dataset.size
    # PyG reads the filtered graphs' format, but does not know their names.
    (tmp_path / "questions/raw").mkdir(parents=True)
    shutil.copy(upstream_files / file, tmp_path / "questions/raw/questions.npz")
    assert_equals_pyg(graph, HeterophilousGraphDataset(str(tmp_path), "questions")[0])


@pytest.mark.parametrize(
    ("name", "asked", "split", "objective"),
    [
        ("minesweeper", {}, "given", "roc_auc"),
        ("minesweeper", {"split": "random"}, "random", "roc_auc"),
        ("roman-empire", {}, "given", "accuracy"),
        ("coauthor-physics", {}, "random", "accuracy"),
    ],
)
def test_a_benchmark_gets_its_authors_protocol(name, asked, split, objective, data):
    sweep = expand(load_grid("demo"), Overrides(datasets=[name], settings=asked), data)
    found = {(run.settings.split, run.settings.objective) for run in sweep.runs.values()}
    assert found == {(split, objective)}


def test_an_imported_pubmed_keeps_its_values_and_takes_the_name(real_data, data):
    api.import_dataset("pubmed", real_data / "pubmed.npz")
    dataset = data.find("pubmed")
    assert (dataset.origin, dataset.size.nodes, dataset.size.edges) == ("imported", 19717, 88648)
    assert 0 < np.median(data.load(dataset).features.data) < 0.1


def test_the_corafull_format_reads_as_in_pyg():
    arrays = {"labels": np.arange(30) % 4, "idx_to_node": np.array({0: "pickled"})}
    for prefix, columns in (("adj", 30), ("attr", 11)):
        matrix = sp.random_array((30, columns), density=0.2, format="csr", rng=0)
        parts = ("data", "indices", "indptr", "shape")
        arrays |= {f"{prefix}_{part}": getattr(matrix, part) for part in parts}
    file = io.BytesIO()
    np.savez(file, **arrays)
    graph = read_benchmark_npz({"cora.npz": file.getvalue()})
    assert_equals_pyg(graph, read_npz(io.BytesIO(file.getvalue())))


def test_the_wikics_format_reads_as_in_pyg(tmp_path):
    rng = np.random.default_rng(0)
    is_test, roles = np.arange(30) >= 20, rng.integers(3, size=(20, 30))
    content = {
        "features": rng.standard_normal((30, 5)).tolist(),
        "labels": rng.integers(3, size=30).tolist(),
        "links": [[node, *rng.integers(30, size=node % 3).tolist()] for node in range(30)],
        "test_mask": is_test.tolist(),
    }
    for role, name in enumerate(["train_masks", "val_masks", "stopping_masks"]):
        content[name] = ((roles == role) & ~is_test).tolist()
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/data.json").write_text(json.dumps(content))
    graph = read_wikics({"data.json": json.dumps(content).encode()})
    with torch.no_grad():
        assert_equals_pyg(graph, WikiCS(str(tmp_path), is_undirected=True)[0])


def test_four_cold_starts_download_once(mirror, data):
    for process in [start("data", "fetch", "cora", sealed=False) for _ in range(4)]:
        finish(process)
    assert len(mirror) == len(CATALOGUE["cora"].files)
    assert data.load(data.find("cora")).size.edges == 10556
    assert len([path for path in data.root.rglob("*") if path.is_file()]) == 1


def test_a_damaged_cache_is_fetched_again(mirror, data):
    (cora,) = api.fetch_datasets(["cora"])
    (path,) = data.root.rglob("*.npz")
    whole = path.read_bytes()
    path.write_bytes(whole[:9000] + bytes(100) + whole[9100:])
    api.fetch_datasets(["cora"])
    assert data.load(cora).size == cora.size
    assert len(mirror) == 2 * len(CATALOGUE["cora"].files)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:1000]), "truncated or altered"),
        (lambda path: path.write_text("\n<!DOCTYPE html><p>Log in"), "it is a web page"),
        (lambda path: path.unlink(), "not found"),
    ],
)
def test_a_bad_download_is_named_and_not_cached(upstream_files, spoil, cause, data, monkeypatch):
    folder = data.root.parent / "spoilt"
    shutil.copytree(upstream_files, folder, ignore=shutil.ignore_patterns("*.npz"))
    spoil(folder / "ind.cora.graph")
    with serving(folder) as (address, _):
        monkeypatch.setenv("HPCGNN_MIRROR", address)
        with pytest.raises(HpcgnnError, match=rf"(?s)ind.cora.graph: .*{cause}.*HPCGNN_MIRROR"):
            api.fetch_datasets(["cora"])
    assert not list(data.root.rglob("*.npz"))


@pytest.mark.slow
def test_without_a_network_a_launch_stops_before_any_trial(tmp_path):
    with serving(tmp_path) as (closed_address, _):
        pass
    output = hpcgnn("launch", "--grid", "paper", code=1, env={"HPCGNN_MIRROR": closed_address})
    assert output.stderr.count("Cannot fetch") == 1
    assert "on a machine with internet access" in output.stderr
    assert not (tmp_path / "results").exists()


def test_an_untrusted_certificate_is_refused(tmp_path, monkeypatch):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert"
    subprocess.run(request.split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    with serving(tmp_path, tls) as (address, _):
        monkeypatch.setenv("HPCGNN_MIRROR", address)
        with pytest.raises(HpcgnnError, match="CERTIFICATE_VERIFY_FAILED"):
            api.fetch_datasets(["cora"])
