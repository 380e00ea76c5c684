"""One graph, as different tools save it."""

import gzip
import io
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
import xlsxwriter

from hpcgnn import api, cgroups
from hpcgnn.data import limits
from hpcgnn.data.tables import files
from hpcgnn.errors import HpcgnnError
from tests.data.tables import imported

NODES = pl.DataFrame(
    {
        "id": [10, 11, 13, 14, 17, 100000],
        "size": [0.5, 1.25e-11, 3.0, 4.0, 0.5, 7.5],
        "label": [0, 1, 0, 1, 0, 1],
    }
)
EDGES = pl.DataFrame(
    {
        "source": [10, 11, 13, 100000, 10],
        "target": [11, 13, 14, 17, 17],
        "weight": [1.0, 2.5, 0.25, 4.0, 1.0],
        "type": ["pay", "call", "pay", "pay", "call"],
    }
)


def plain(nodes=NODES, edges=EDGES, **options):
    return api.import_dataset("shop", nodes, edges=edges, **options)


def as_networkx(kind=nx.Graph):
    graph = kind()
    graph.add_nodes_from((row.pop("id"), row) for row in NODES.to_dicts())
    graph.add_edges_from((row.pop("source"), row.pop("target"), row) for row in EDGES.to_dicts())
    return graph


def test_weights_and_types_reach_pyg_with_their_edges():
    plain(directed=True)
    graph = api.to_pyg("shop")
    ends = (NODES["id"].to_numpy()[end].tolist() for end in graph.edge_index.numpy())
    types = [("call", "pay")[code] for code in graph.edge_type]
    assert set(zip(*ends, graph.edge_weight.tolist(), types, strict=True)) == set(EDGES.rows())


def test_edge_values_are_named_or_left_out_by_option():
    renamed = EDGES.rename({"weight": "sum", "type": "how"})
    bare = plain(edges=EDGES.select("source", "target"))
    assert plain(edges=renamed, weight="sum", edge_type="how") == plain() != bare
    assert plain(edges=renamed) == plain(weight="", edge_type="") == bare
    assert plain(edges=EDGES.with_columns(weight=1, type=pl.lit("pay"))) == bare
    assert (
        plain(edges=EDGES.with_columns(type=pl.Series(["Pay", "call", "PAY", "pay", "Call"])))
        == plain()
    )
    with pytest.raises(HpcgnnError, match=r"row 1, column 'weight': an empty cell.*--weight ''"):
        plain(edges=EDGES.with_columns(pl.col("weight").shift()))


def test_gephi_s_type_column_gives_each_edge_s_direction(data):
    pairs = EDGES.select("source", "target")
    one_way = pairs.with_columns(Type=pl.lit("Directed"), Weight=1)
    assert plain(edges=one_way) == plain(edges=pairs, directed=True)
    typed = pairs.with_columns(Type=pl.Series(["directed.", "DIRECTED"] + ["Directed"] * 3))
    assert plain(edges=typed) == plain(edges=one_way)
    assert plain(edges=one_way, directed=False) == plain(edges=pairs)
    mixed = pairs.with_columns(Type=pl.Series(["Undirected"] + ["Directed"] * 4))
    both_ways = pl.concat([pairs, pl.DataFrame({"source": [11], "target": [10]})])
    assert plain(edges=mixed) == plain(edges=both_ways, directed=True)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
def test_networkx_and_graphml(kind, data):
    graph = as_networkx(kind)
    expected = plain(directed=graph.is_directed())
    assert api.import_dataset("shop", graph) == expected
    nx.write_graphml(graph, "shop.graphml.gz")
    assert api.import_dataset("shop", "shop.graphml.gz") == expected
    assert data.node_ids(expected).to_list() == NODES["id"].cast(str).to_list()


@pytest.mark.parametrize(("name", "write"), [("a.gexf", nx.write_gexf), ("a.gml", nx.write_gml)])
def test_graph_files_whose_label_is_a_display_name(name, write, data):
    graph = as_networkx()
    for _, attributes in graph.nodes(data=True):
        attributes["class"] = attributes.pop("label")
    for *_, attributes in graph.edges(data=True):
        attributes["relation"] = attributes.pop("type")
    write(graph, name)
    dataset = api.import_dataset("shop", name)
    assert data.node_ids(dataset).to_list() == NODES["id"].cast(str).to_list()
    assert dataset == plain()
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    with pytest.raises(HpcgnnError, match=f"{name} is not a whole"):
        api.import_dataset("shop", name)


def test_networkx_s_edge_files():
    graph, pairs = as_networkx(), plain(edges=EDGES.select("source", "target"))
    graph.edges[11, 13]["weight"] = np.float64(2.5)
    del graph.edges[10, 11]["weight"]
    nx.write_edgelist(graph, "edges.txt")
    assert plain(edges="edges.txt") == plain()
    nx.write_weighted_edgelist(as_networkx(), "edges.txt")
    assert plain(edges="edges.txt", weight="3") == plain(edge_type="")
    nx.write_adjlist(graph, "edges.adjlist")
    assert plain(edges="edges.adjlist") == pairs
    nx.write_adjlist(graph, "edges.txt")
    assert plain(edges="edges.txt", adjacency_list=True) == pairs
    with pytest.raises(HpcgnnError, match="--adjacency-list"):
        plain(edges="edges.txt")


def test_an_adjacency_list_of_even_rows_is_not_cut_to_two_columns():
    Path("edges.txt").write_text("10 11 13\n13 14 17\n11 17 14\n")
    with pytest.raises(HpcgnnError, match="--adjacency-list"):
        plain(edges="edges.txt")
    assert plain(edges="edges.txt", adjacency_list=True).size.edges == 2 * 6


def test_workbooks():
    with xlsxwriter.Workbook("shop.xlsx") as book:
        book.add_worksheet("Read me").write("A1", "The shop")
        EDGES.write_excel(book, "Edges", position="B3")
        NODES.write_excel(book, "Nodes")
    NODES.write_excel("nodes.xlsx")
    assert api.import_dataset("shop", "shop.xlsx") == plain(nodes="nodes.xlsx") == plain()
    with pytest.raises(HpcgnnError, match="has the sheets 'Sheet1'"):
        api.import_dataset("shop", "nodes.xlsx")


def test_sheets_of_any_name_are_found_by_their_headers():
    with xlsxwriter.Workbook("shop.xlsx") as book:
        book.add_worksheet().write("A1", "The shop")
        EDGES.write_excel(book)
        NODES.with_columns(pl.col("id").shift()).write_excel(book, position="B3")
    assert plain(edges="shop.xlsx") == plain()
    with pytest.raises(HpcgnnError, match=r"\(nodes\), row 4, column 'id': an empty cell"):
        api.import_dataset("shop", "shop.xlsx")


def test_pandas_frames():
    assert plain(NODES.to_pandas().set_index("id"), EDGES.to_pandas()) == plain()
    with pytest.raises(HpcgnnError, match="values of one type"):
        plain(NODES.to_pandas().assign(label=[1, "a"] * 3))


@pytest.mark.parametrize(
    ("node_header", "edge_header"),
    [
        ("shopId:ID(Shop),size:float,:LABEL", ":START_ID(Shop),:END_ID(Shop),weight:float,:TYPE"),
        (":id,SIZE:FLOAT,:label", ":start_id,:end_id,WEIGHT:FLOAT,:type"),
        ("name,size,class", "from,to,weight,relation"),
        ("Vertex,size,label", "Vertex 1,Vertex 2,Edge Weight,Relationship"),
        ("paper,size,label", "cited,citing,weight,type"),
    ],
    ids=["Neo4j", "Neo4j in other case", "igraph", "NodeXL", "own words"],
)
def test_other_names_for_the_columns(node_header, edge_header):
    nodes, edges = (table.write_csv(include_header=False) for table in (NODES, EDGES))
    assert imported(f"{node_header}\n{nodes}", f"{edge_header}\n{edges}") == plain()


def test_r_s_row_names_and_exponents():
    nodes, edges = (
        table.with_row_index("", 1).write_csv(quote_style="always").replace("100000", "1e+05")
        for table in (NODES, EDGES)
    )
    assert imported(nodes, edges) == plain()


def test_numpy_s_text_files():
    np.savetxt("nodes.txt", NODES.to_numpy(), header="id size label")
    np.savetxt("edges.txt", EDGES.drop("type").to_numpy())
    assert plain("nodes.txt", "edges.txt", weight="3") == plain(edge_type="")


def test_nodes_without_a_header():
    rows = NODES.write_csv(include_header=False)
    with pytest.raises(HpcgnnError, match="--no-header"):
        imported(rows, EDGES.write_csv())
    assert imported(rows, EDGES.write_csv(), no_header=True) == plain()
    moved = NODES.select("label", "id", "size").write_csv(include_header=False, separator=" ")
    assert imported(moved, EDGES.write_csv(), id="2", label="1") == plain()
    named = NODES.with_columns(label=pl.format("class {}", "label"))
    assert imported(named.write_csv(include_header=False), EDGES.write_csv()) == plain(named)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_take_an_option(encoding):
    nodes = NODES.with_columns(label=pl.format("café {}", "label"))
    contents = [table.write_csv().encode(encoding) for table in (nodes, EDGES)]
    with pytest.raises(HpcgnnError, match="--encoding"):
        imported(*contents)
    assert imported(*contents, encoding=encoding) == plain(nodes)


@pytest.mark.parametrize("header", ["id,label\n", "shop,sort\n", ""])
def test_labels_in_a_file_of_their_own(header):
    Path("labels.csv").write_text(
        header + NODES[:0:-1].drop("size").write_csv(include_header=False)
    )
    expected = plain(NODES.with_columns(label=pl.when(pl.col("id") > 10).then("label")))
    assert plain(NODES.drop("label"), labels="labels.csv") == expected
    NODES.drop("label").write_csv("nodes.csv", include_header=False)
    assert plain("nodes.csv", labels="labels.csv") == expected


def test_labels_bring_their_split_and_may_stand_in_for_the_nodes(data):
    nodes = NODES.with_columns(fold=pl.Series(["train", "val", "test"] * 2))
    labels = nodes[::-1].drop("size")
    assert plain(NODES.drop("label"), labels=labels, split="fold") == plain(nodes)
    dataset = plain(None, labels=NODES[1:].drop("size"))
    assert data.node_ids(dataset).to_list() == ["11", "13", "14", "17", "100000", "10"]
    assert data.load(dataset).labels.tolist() == [1, 0, 1, 0, 1, -1]
    with pytest.raises(HpcgnnError, match=r"labels, row 6, column 'id': '10' is not the id"):
        plain(NODES[1:].drop("label"), labels=labels)


def test_an_ogb_folder_with_its_split(data):
    contents = {
        "raw/edge": "0,1\n1,2\n5,4\n",
        "raw/node-feat": "".join(f"{node},0.5\n" for node in range(7)),
        "raw/node-label": "0\n1\n0\n1\n0\n1\nnan\n",
        "raw/node_year": "2020\n" * 7,
        "raw/num-node-list": "7\n",
        "split/time/train": "5\n0\n1\n",
        "split/time/valid": "2\n",
        "split/time/test": "3\n4\n",
    }
    for name, content in contents.items():
        (path := Path(f"ogbn/{name}.csv.gz")).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content.encode()))
    notes = []
    graph = data.load(api.import_dataset("shop", "ogbn", directed=True, on_event=notes.append))
    assert graph.edge_index.T.tolist() == [[0, 1], [1, 2], [5, 4]]
    assert graph.features.tolist() == [[node, 0.5] for node in range(7)]
    assert graph.labels.tolist() == [0, 1, 0, 1, 0, 1, -1]
    assert graph.given_splits.tolist() == [[1, 1, 2, 3, 3, 1, 0]]
    assert notes[-1].text == "Arrays left out: 'node_year'."
    with pytest.raises(HpcgnnError, match="not one of OGB's"):
        api.import_dataset("shop", "ogbn/split")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [(limits.LIMITS["nodes"] + 1, "; the limit"), (50_000_001, " takes over 2.4 GB.*can get 2.0")],
)
def test_an_npz_is_refused_from_its_headers(nodes, cause, monkeypatch):
    monkeypatch.setattr(cgroups, "memory_limits", lambda: [2 * 10**9])
    header = io.BytesIO()
    fields = {"descr": "<i8", "fortran_order": False, "shape": (nodes,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile("graph.npz", "w") as archive:
        archive.writestr("y.npy", header.getvalue())
    with pytest.raises(HpcgnnError, match=f"{nodes:,} nodes{cause}"):
        api.import_dataset("shop", "graph.npz")


def test_a_packed_table_is_refused_before_any_of_it_is_kept(monkeypatch):
    monkeypatch.setattr(files, "LARGEST_TABLE_BYTES", 1000)
    monkeypatch.setattr(files, "_CHUNK_BYTES", 100)
    monkeypatch.setattr(files, "io", type("io", (), {"FileIO": io.FileIO, "BytesIO": None}))
    Path("nodes.gz").write_bytes(gzip.compress(bytes(1001)))
    with pytest.raises(HpcgnnError, match="over the limit"):
        files.unpacked(Path("nodes.gz"))


@pytest.mark.parametrize("name", ["nodes.csv", "nodes.parquet"])
def test_a_table_that_cannot_fit_in_memory_is_refused(name, monkeypatch):
    NODES.write_csv("nodes.csv")
    NODES.write_parquet("nodes.parquet")
    monkeypatch.setattr(cgroups, "memory_limits", lambda: [100])
    with pytest.raises(HpcgnnError, match=f"{name} is too large. Importing 6 nodes takes over"):
        plain(name)
