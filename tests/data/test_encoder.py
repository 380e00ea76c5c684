"""Later tables, read with what an import fitted."""

import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load, save
from sklearn.feature_extraction.text import TfidfVectorizer

from hpcgnn import api
from hpcgnn.data.encoder import GraphEncoder
from hpcgnn.data.graph import as_dense
from hpcgnn.data.tables import text
from hpcgnn.data.tables.read import encode_graph
from hpcgnn.errors import HpcgnnError
from tests.data.tables import features_of

RANDOM = np.random.default_rng(0)
WORDS = ["Café", "rent", "gift", "wire", "x", "42", "lunch"]
NODES = pl.DataFrame(
    {
        "id": [f"u{node}" for node in range(60)],
        "day": [date(2024, 1, 1) + timedelta(int(day)) for day in RANDOM.integers(0, 99, 60)],
        "age": [None, *RANDOM.integers(18, 40, 59).tolist()],
        "amount": RANDOM.lognormal(0, 4, 60),
        "fines": RANDOM.lognormal(0, 1, 60) * (RANDOM.random(60) < 0.3),
        "town": RANDOM.choice(["Oslo", "Rome", "Bern"], 60),
        "memo": [" ".join(RANDOM.choice(WORDS, 12)) for _ in range(60)],
        "place": RANDOM.normal(size=(60, 2)).tolist(),
        "label": RANDOM.choice(["a", "b"], 60),
    }
)
EDGES = pl.DataFrame(
    {
        "payer": NODES["id"].gather(RANDOM.integers(0, 60, 150)),
        "payee": NODES["id"].gather(RANDOM.integers(0, 60, 150)),
        "weight": RANDOM.integers(1, 9, 150),
        "type": RANDOM.choice(["pay", "device"], 150),
    }
)


def fitted(data, nodes=NODES, edges=EDGES, **options):
    dataset = api.import_dataset("mine", nodes, edges=edges, **options)
    stored = load(save(data.encoder(dataset).to_arrays()))
    return GraphEncoder.from_arrays(stored), data.load(dataset)


@pytest.mark.parametrize("columns", [NODES.columns, ["id", "label"], ["id", "label", "memo"]])
def test_the_imported_tables_give_the_imported_graph_without_their_labels(columns, data):
    encoder, graph = fitted(data, NODES.select(columns), directed=True)
    arrays = encode_graph(encoder, NODES.drop("label"), EDGES).graph.to_arrays()
    for name, array in graph.to_arrays().items():
        assert name in ("labels", "class_names") or np.array_equal(arrays[name], array), name


@pytest.mark.parametrize("columns", [NODES.columns, ["id", "label"]])
def test_the_order_of_rows_and_columns_changes_nothing(columns, data):
    encoder, graph = fitted(data, NODES.select(columns), directed=True)
    order = np.random.default_rng(1).permutation(60)
    nodes, edges = NODES[order].select(NODES.columns[::-1]), EDGES[::-1].select(EDGES.columns[::-1])
    later, _, ids, _ = encode_graph(encoder, nodes, edges)
    assert ids.equals(NODES["id"][order])
    assert np.allclose(as_dense(later.features), as_dense(graph.features)[order], atol=1e-3)
    assert (later.adjacency != graph.adjacency[order][:, order]).nnz == 0


def test_a_node_s_features_depend_neither_on_the_others_nor_on_the_file_format(data):
    encoder, graph = fitted(data)
    place = pl.format("[{}]", pl.col("place").cast(pl.List(pl.String)).list.join(" "))
    NODES[5:8].with_columns(place=place).write_csv("few.csv")
    later = encode_graph(encoder, "few.csv", EDGES.clear()).graph
    assert np.allclose(as_dense(later.features), as_dense(graph.features)[5:8], atol=1e-6)


def test_unseen_values_are_placed_or_left_empty(data):
    encoder, graph = fitted(data, NODES.select("id", "label", "amount", "town", "memo"))
    amounts = NODES["amount"].sort()
    new = pl.DataFrame({"id": ["v", "w"], "amount": [1e30, amounts[30:32].mean()]})
    new = new.with_columns(town=pl.Series(["Lima", "OSLO"]), memo=pl.Series(["new words", None]))
    edges = pl.DataFrame({"payer": "v", "payee": "w", "weight": 2, "type": ["pay", "call"]})
    later, notes, *_ = encode_graph(encoder, new, edges)
    known, features = np.sort(as_dense(graph.features)[:, 0]), as_dense(later.features)
    assert features[0, 0] == known[-1]
    assert known[30] < features[1, 0] < known[31]
    assert features[:, 1:4].tolist() == [[0, 0, 0], [0, 1, 0]]
    assert not features[:, 4:].any()
    assert later.edge_type_names == ("device", "pay", "call")
    assert later.edge_weight.tolist() == [2] * 4
    assert "'lima'" in notes[0] and "'call'" in notes[1]


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES.drop("age", "memo"), EDGES, "lacks 'age', 'memo', which the imported table had"),
        (NODES, EDGES.drop("weight"), "edges lacks 'weight'"),
        (NODES.with_columns(age="town"), EDGES, "column 'age': '....' is not a number"),
        (NODES.with_columns(day=7), EDGES, "'7' is unlike the dates at import"),
        (NODES.with_columns(place=[1.0]), EDGES, "where 2 are due"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(nodes, edges, message, data):
    with pytest.raises(HpcgnnError, match=message):
        encode_graph(fitted(data)[0], nodes, edges)


def test_without_features_a_new_node_lies_among_its_neighbours(data):
    ring = np.arange(60)
    edges = pl.DataFrame({"source": NODES["id"], "target": NODES["id"].gather((ring + 1) % 60)})
    encoder, graph = fitted(data, NODES.select("id", "label"), edges)
    nodes = pl.DataFrame({"id": ["new", *NODES["id"]]})
    edges = pl.concat([edges, pl.DataFrame({"source": ["new"], "target": ["u7"]})])
    features = encode_graph(encoder, nodes, edges).graph.features
    assert (graph.features @ features[0]).argmax() == 7
    with pytest.raises(HpcgnnError, match="holds 9 of the 60 nodes"):
        encode_graph(encoder, nodes[:10], edges.clear())


def test_no_label_reaches_the_encoder(data):
    first, second = (
        fitted(data, nodes)[0].to_arrays()
        for nodes in (NODES, NODES.with_columns(pl.col("label").shift(9)))
    )
    assert save(first) == save(second)


def test_text_is_scikit_learn_s_tf_idf(monkeypatch):
    monkeypatch.setattr(text, "_BYTES_AT_ONCE", 500)
    memos = [*NODES["memo"], "a word on its own", "RENT, rent; gift!"]
    vectoriser = TfidfVectorizer(min_df=2, sublinear_tf=True, token_pattern=r"\w+")
    expected = vectoriser.fit_transform(memos).toarray()
    assert np.allclose(features_of(memos)[:, : expected.shape[1]], expected, atol=1e-6)


def test_text_without_spaces_is_read_by_character():
    encoder = text.TextEncoder.fit(pl.Series(["图神经网络 GNN", "社交网络gnn"]))
    assert set(encoder.words) == {"gnn", "网", "络"}


def test_short_text_keeps_the_stand_ins_and_long_text_needs_none(data):
    nodes = NODES.select("id", "label", "memo")
    assert fitted(data, nodes)[1].features.shape[1] == len(WORDS)
    short = nodes.with_columns(pl.col("memo").str.split(" ").list.head(3).list.join(" "))
    assert fitted(data, short)[1].features.shape[1] == len(WORDS) + 65


def test_a_damaged_encoder_is_named(data):
    arrays = fitted(data)[0].to_arrays()
    for damaged in ({"encoder": arrays["encoder"]}, arrays | {"encoder": arrays["encoder"][:-9]}):
        with pytest.raises(HpcgnnError, match="damaged"):
            GraphEncoder.from_arrays(damaged)


@pytest.mark.slow
def test_encoding_needs_neither_ray_nor_the_cache():
    script = (
        "import sys, hpcgnn.data.tables.read; "
        "sys.exit(bool({'ray', 'torch', 'hpcgnn.data.cache'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
