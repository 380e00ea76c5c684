"""Graphs that stay on disk."""

import mmap
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn.data import cache, rows
from hpcgnn.data.archive import Archive, write_archive
from hpcgnn.data.cache import DamagedDataset
from hpcgnn.data.graph import Graph, as_dense
from hpcgnn.data.rows import take_rows


def mapped_kilobytes():
    return int(re.search(r"RssFile:\s+(\d+)", Path("/proc/self/status").read_text())[1])


@given(st.dictionaries(st.text("abc_", min_size=1, max_size=70), st.integers(1, 99), max_size=5))
def test_numpy_reads_an_archive_and_every_array_of_it_can_be_mapped(lengths):
    arrays = {name: np.arange(2.0 * n).reshape(2, n).T for name, n in lengths.items()}
    with Path("a.npz").open("w+b") as file:
        write_archive(file, arrays)
        file.flush()
        mapped = dict(Archive(file, smallest_mapped=0, verify=True))
    assert mapped.keys() == arrays.keys()
    for name, array in arrays.items():
        assert np.array_equal(mapped[name], array)
        assert np.array_equal(np.load("a.npz")[name], array)
        assert mapped[name].flags.aligned and not mapped[name].flags.writeable


@pytest.mark.parametrize("density", [0.05, 1])
def test_a_mapped_graph_gives_the_rows_of_a_loaded_one(density, data, monkeypatch):
    monkeypatch.setattr(rows, "VALUES_A_BLOCK", 500)
    dataset = data.find(f"generated:density={density}")
    mapped, loaded = data.map(dataset), data.load(dataset)
    assert mapped.fingerprint() == dataset.fingerprint
    assert not mapped.adjacency.indices.flags.writeable
    for nodes in (np.arange(0), np.arange(1500), np.array([0, 7, 8, 900, 1499])):
        for name in ("adjacency", "features"):
            taken = take_rows(getattr(mapped, name), nodes)
            assert np.array_equal(as_dense(taken), as_dense(getattr(loaded, name))[nodes])


def test_reading_rows_leaves_none_of_the_file_in_memory(data):
    features = data.map(data.find("generated:nodes=4000:features=1000:density=1")).features
    take_rows(features, np.arange(2))
    before = mapped_kilobytes()
    take_rows(features, np.arange(0, 4000, 2))
    assert mapped_kilobytes() - before < features.nbytes / 1024 / 10


def test_loading_notices_damage_in_a_mapped_array(data, monkeypatch):
    monkeypatch.setattr(cache, "_LARGE_ARRAY_BYTES", 4096)
    dataset = data.find("generated:density=1")
    assert not data.load(dataset).features.flags.writeable
    (path,) = data.root.rglob("*.npz")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"damage")
    with pytest.raises(DamagedDataset):
        data.load(dataset)


def test_rows_beyond_two_billion_edges_are_found(monkeypatch):
    """The first node has nearly all the edges, in pages that are never touched."""
    monkeypatch.setattr(rows, "VALUES_A_BLOCK", 1 << 28)
    edges = 2**31 + 5
    with Path("sparse").open("w+b") as file:
        file.seek(8 * (edges - 3))
        file.write(np.array([0, 2, 1], np.int64).tobytes())
        file.flush()
        sources = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.int64)
    arrays = Graph.build(
        edge_index=np.zeros((2, 0), int), features=np.ones((3, 1)), labels=np.arange(3)
    ).to_arrays()
    offsets = np.array([0, edges - 3, edges - 1, edges])
    graph = Graph.from_arrays(arrays | {"edge_sources": sources, "edge_offsets": offsets})
    assert np.array_equal(graph.to_arrays()["edge_offsets"], offsets)
    taken = take_rows(graph.adjacency, np.array([1, 2]))
    assert (taken != sp.csr_array([[1, 0, 1], [0, 1, 0]])).nnz == 0
    assert taken.indices.dtype == np.int32
    Path("sparse").unlink()
