"""Ids, labels, splits and edges, and the faults in them."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn import api
from hpcgnn.data.graph import as_dense
from hpcgnn.errors import HpcgnnError
from tests.data.tables import EDGES, NODES, imported, notes_of
from tests.support import BRIEF, hpcgnn, stored_runs


def test_nodes_keep_their_order_and_classes_are_sorted(data):
    dataset = imported(split="part")
    graph = data.load(dataset)
    assert data.node_ids(dataset).to_list() == ["17", "3", "40", "8", "5", "61"]
    assert graph.class_names == ("tools", "toys")
    assert graph.labels.tolist() == [1, 0, 1, -1, 0, 1]
    assert graph.given_splits.tolist() == [[1, 1, 2, 0, 3, 3]]
    assert graph.features.shape == (6, 2 + 3 + 1)


@given(
    ids=st.lists(st.text('07.aA é,;"\n日', min_size=1), min_size=6, max_size=6, unique=True),
    pairs=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1),
    directed=st.booleans(),
)
def test_any_ids_and_edges_come_through(ids, pairs, directed, data):
    ids = [f"0{text}7" for text in ids]
    nodes = pl.DataFrame({"id": ids, "label": list("ababab")})
    ends = [(ids[source], ids[target]) for source, target in pairs]
    edges = pl.DataFrame(ends, schema=["source", "target"], orient="row")
    dataset = imported(nodes.write_csv(), edges.write_csv(), directed=directed)
    expected = np.zeros((6, 6))
    for source, target in pairs:
        expected[target, source] = source != target
    expected = expected if directed else np.maximum(expected, expected.T)
    assert np.array_equal(data.load(dataset).adjacency.toarray(), expected)
    assert data.node_ids(dataset).to_list() == ids


def test_ids_are_compact_and_no_part_of_the_fingerprint(data):
    plain = imported()
    long = "x" * 200_000
    renamed = imported(NODES.replace("61,", f"{long},"), EDGES.replace("61,", f"{long},"))
    assert renamed == plain
    assert data.node_ids(renamed)[-1] == long
    assert sum(file.stat().st_size for file in data.root.rglob("*.npz")) < 210_000


def test_without_ids_edges_give_row_numbers(data):
    dataset = imported(",label\n0,a\n1,b\n2,a\n3,b\n4,a\n", "0 4\n")
    assert data.node_ids(dataset).to_list() == [0, 1, 2, 3, 4]
    assert data.load(dataset).adjacency[4, 0] == 1


@pytest.mark.parametrize("word", ["NA", "-1"])
def test_a_label_that_may_mean_none_is_the_users_to_decide(word, data):
    nodes = NODES.replace("8,,", f"8,{word},").replace("tools", "0").replace("toys", "1")
    with pytest.raises(HpcgnnError, match=f"row 5.*'{word}' may be a class"):
        imported(nodes)
    assert data.load(imported(nodes, unlabelled=word)).class_names == ("0", "1")
    assert word in data.load(imported(nodes, unlabelled="")).class_names


def test_labels_do_not_reach_the_features(data):
    relabelled = NODES.replace("17,toys", "17,games").replace("8,,", "8,tools,")
    for ignore in ([], ["price", "colour", "sold", "part"]):
        graphs = [data.load(imported(nodes, ignore=ignore)) for nodes in (NODES, relabelled)]
        assert np.array_equal(*(as_dense(graph.features) for graph in graphs))


NUMBERS_ONLY = "paper,label\n4,a\n3,b\n2,a\n1,b\n0,a\n"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"edges": EDGES + "\n3,99\n"}, "edges.csv, row 10, column 'target': '99' is not the id"),
        ({"edges": EDGES + "003,5\n"}, "'003' is not the id of a node, though '3' is"),
        ({"edges": EDGES + "3,\n"}, "row 9, column 'target': an empty cell"),
        ({"edges": "98,99\n3,5\n"}, "row 1, column '1': '98' is not the id"),
        ({"edges": "3\n3,5\n8,5\n"}, "row 1: '3' begins with an id"),
        ({"edges": "0,3,5\n1,8,5\n"}, "may only number the rows"),
        ({"edges": "a,b,c\n3,5,8\n"}, "Name them with --source and --target"),
        ({"edges": "source,target\n"}, "holds no edges"),
        ({"edges": ""}, "edges.csv is empty"),
        ({"source": "source"}, "--source and --target together"),
        ({"nodes": NODES.replace("61,", "3,")}, "nodes.csv, row 7.*'3' repeats the id in row 3"),
        ({"nodes": NODES.replace("61,", ",")}, "row 7, column 'id': an empty cell"),
        ({"nodes": NODES.replace("tools", "toys")}, "nodes.csv, rows 2 to 7.*5 in 1: 'toys'"),
        ({"nodes": NODES.replace("17,toys", "17,Toys")}, "'toys' is nearly the class 'Toys'"),
        ({"nodes": NODES.replace("7.5", "-inf")}, "nodes.csv, row 5.*'price': '-inf' is infinite"),
        ({"nodes": NODES.replace("7.5", "1e999")}, "'1e999' is infinite"),
        ({"nodes": NODES.replace("sold", "price")}, "2 columns named 'price'"),
        ({"nodes": NODES + NODES}, "row 8.*repeats the header"),
        ({"nodes": NODES + "Total,,1570.9,,,\n"}, "row 8.*row of totals"),
        ({"nodes": NODES.replace("label", "kind")}, "needs --label.*'id', 'kind'"),
        ({"nodes": NUMBERS_ONLY, "edges": "0 4\n"}, "'paper' could hold the ids"),
        ({"nodes": NUMBERS_ONLY.replace("paper", ""), "edges": "0 4\n"}, "'' could hold the ids"),
        ({"nodes": "label\na\nb\n\na\nb\na\n"}, "row 4 is empty"),
        ({"nodes": NODES.replace("val", "hold"), "split": "part"}, "row 4.*'hold' is not train"),
        ({"nodes": NODES.replace("test", "val"), "split": "part"}, "no labelled node in test"),
        ({"ignore": ["prize"]}, "no column 'prize', which --ignore names"),
        ({"id": "id", "label": "id"}, "--id and --label both"),
    ],
)
def test_a_fault_is_named_and_keeps_the_earlier_import(fault, message, data):
    earlier = imported()
    with pytest.raises(HpcgnnError, match=message):
        imported(**fault)
    assert data.find("shop") == earlier


def test_the_account_says_what_was_understood():
    notes = notes_of(nodes="My shop\n" + NODES, split="part", ignore=["sold"])
    for expected in (
        "Nodes: 6, of which 5 have a label and 1 are to predict",
        "'tools' 2, 'toys' 3",
        "2 train, 1 val, 2 test",
        "4 undirected, from 7 given. Repeats and reverses merged: 2. Self-loops dropped: 1",
        "Homophily: 33.3%",
        "'price' (1 missing",
        "'colour' (3 values, 1 missing)",
        "Left out as asked, or as a second id or split: 'sold'",
        "row 1 ('My shop')",
    ):
        assert expected in notes


def test_changed_data_under_an_old_name_gets_runs_of_its_own():
    imported()
    first = api.train("shop", "gcn", settings=BRIEF)
    assert "results stay apart" in notes_of(edges=EDGES + "8,61\n")
    assert api.train("shop", "gcn", settings=BRIEF)["run_id"] != first["run_id"]
    assert stored_runs()["dataset_fingerprint"].n_unique() == 2


@pytest.mark.slow
def test_the_command_prints_text_as_text_and_faults_without_a_traceback():
    imported(NODES.replace("toys", "[/red]\x1b[2J"))
    command = ["data", "import", "[b]", "nodes.csv", "--edges", "edges.csv", "--ignore", "sold"]
    shown = hpcgnn(*command, "--directed").stdout
    assert "Imported [b]." in shown
    assert r"'[/red]\x1b[2J' 3" in shown
    assert "5 directed" in shown
    assert "no column 'key'" in hpcgnn(*command, "--id", "key", code=1).stderr


def test_loading_a_dataset_needs_no_polars():
    imported()
    script = (
        "import sys; from hpcgnn.data.cache import DataCache; data = DataCache.default(); "
        "data.load(data.find('shop')); sys.exit('polars' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def cora(mirror, data):
    """The graph, and its labels and edges as tables."""
    graph = data.load(*api.fetch_datasets(["cora"]))
    nodes = pl.DataFrame({"id": range(2708), "label": graph.labels})
    return graph, nodes, pl.DataFrame(np.argwhere(graph.adjacency.toarray())).write_csv()


def test_cora_as_two_files_is_cora(cora, data):
    graph, nodes, edges = cora
    words = pl.DataFrame(as_dense(graph.features).astype(int))
    notes = notes_of(nodes=nodes.hstack(words).write_csv(), edges=edges)
    assert "and 1,421 more" in notes
    expected, arrays = graph.to_arrays(), data.load(data.find("shop")).to_arrays()
    for name in expected.keys() - {"given_splits"}:
        assert np.array_equal(arrays[name], expected[name]), name


def test_cora_without_features_is_learnt_from_its_edges(cora):
    _, nodes, edges = cora
    imported(nodes.write_csv(), edges)
    settings = {"hidden": [64, 64], "head": "none", "lr": 0.01, "epochs": 50}
    assert api.train("shop", "gcn", settings=settings)["test_accuracy"] > 0.78
