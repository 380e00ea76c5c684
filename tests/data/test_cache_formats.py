"""Datasets as release 0.4.0 cached them. These files are never written again.

`shop` was imported from the tables beside it with `--directed --text review`, and `bare` from their
ids, labels and ends alone. The tests of the store open a cache of format 1.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from hpcgnn.data.graph import as_dense
from hpcgnn.data.tables.read import encode_graph

FORMAT_2 = Path(__file__).with_name("cache-format-2")
NODES, EDGES = (pl.read_csv(FORMAT_2 / name) for name in ("nodes.csv", "edges.csv"))


@pytest.fixture(autouse=True)
def stored(data):
    shutil.copytree(FORMAT_2 / "imported", data.root / "imported")


@pytest.mark.parametrize("how", ["load", "map"])
def test_a_graph_opens_whole(how, data):
    dataset = data.find("shop")
    graph, ids = getattr(data, how)(dataset), data.node_ids(dataset)
    assert graph.fingerprint() == dataset.fingerprint
    assert graph.size == dataset.size
    assert graph.is_directed
    assert ids.equals(NODES["id"])
    assert [(*graph.class_names, None)[label] for label in graph.labels] == list(NODES["label"])
    parts = [(None, "train", "val", "test")[code] for code in graph.given_splits[0]]
    assert parts == list(NODES["split"])
    types = [graph.edge_type_names[code] for code in graph.edge_type]
    ends = (ids.gather(end) for end in graph.edge_index)
    assert sorted(zip(*ends, graph.edge_weight.tolist(), types, strict=True)) == sorted(
        EDGES.rows()
    )


@pytest.mark.parametrize(
    ("name", "kinds"), [("shop", {"numbers", "categories", "vectors", "text"}), ("bare", set())]
)
def test_a_stored_encoder_still_gives_the_stored_features(name, kinds, data):
    dataset = data.find(name)
    encoder, graph = data.encoder(dataset), data.load(dataset)
    assert {column.kind for column in encoder.features.columns} == kinds
    again = encode_graph(encoder, FORMAT_2 / "nodes.csv", FORMAT_2 / "edges.csv").graph
    assert np.allclose(as_dense(again.features), as_dense(graph.features), atol=1e-4)
    assert np.array_equal(again.edge_index, graph.edge_index)
    assert np.array_equal(again.edge_weight, graph.edge_weight)
    assert np.array_equal(again.edge_type, graph.edge_type)
