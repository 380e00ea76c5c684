"""Files as people save them give the clean files' graph, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import pickle
import re
import zipfile
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from hpcgnn import api
from hpcgnn.data import limits
from hpcgnn.data.tables import files
from hpcgnn.errors import HpcgnnError
from tests.data.tables import EDGES, NODES, imported
from tests.data.test_import import Trap

BARE_EDGES = EDGES.partition("\n")[2]


def with_header(change):
    return lambda text: re.sub(".*", lambda header: change(header[0]), text, count=1)


HABITS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "empty rows": lambda text: text.replace("\n", "\n,\n", 1),
    "title": lambda text: "Shop export; 1 May, 2024, final\n\n" + text,
    "padded title": lambda text: "Shop" + "," * text.split()[0].count(",") + "\n" + text,
    "comments": lambda text: "# made by hand, in May\n" + text,
    "header case": with_header(str.upper),
    "header spaces": with_header(lambda header: f" {header.replace(',', ' , ')} "),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "last comma": lambda text: text.replace("\n", ",\n"),
    "all quoted": lambda text: re.sub(r"(?m)(?:^|(?<=,))([^,\n]*)(?=,|\n)", r'"\1"', text),
    "1.0 for 1": lambda text: re.sub(r"(?m)^(\d+),", r"\1.0,", text),
}


@pytest.mark.parametrize("habit", HABITS)
def test_habits_change_nothing(habit, data):
    clean, change = imported(), HABITS[habit]
    ids = data.node_ids(clean)
    assert imported(nodes=change(NODES)) == clean
    assert data.node_ids(clean).equals(ids)
    assert imported(edges=change(EDGES)) == clean
    assert imported(edges=change(BARE_EDGES)) == clean


@pytest.mark.parametrize(
    "edges",
    [
        EDGES.replace(",", " "),
        BARE_EDGES.replace(",", "   ").replace("\n", " \r\n  "),
        "# Directed graph\n# FromNodeId\tToNodeId\n" + BARE_EDGES.replace(",", "\t"),
        "% from to\n" + BARE_EDGES.replace(",", " "),
        BARE_EDGES.replace("\n", ",0.5\n"),
        "buyer,seller\n" + BARE_EDGES,
        "when,buyer,seller\n" + re.sub(r"(?m)^(?=.)", "May,", BARE_EDGES),
        "Target ID,Source ID\n" + re.sub(r"(\d+),(\d+)", r"\2,\1", BARE_EDGES),
    ],
    ids=range(8),
)
def test_edge_lists_in_other_forms_keep_their_direction(edges):
    assert imported(edges=edges, directed=True) == imported(directed=True)


def test_named_ends_set_the_direction(data):
    forwards = data.load(imported(directed=True)).adjacency
    backwards = data.load(imported(source="target", target="source", directed=True)).adjacency
    assert (backwards != forwards.T).nnz == 0


def test_whole_labels_lose_their_zero_decimals():
    def labelled(first, second):
        return imported(NODES.replace("toys", first).replace("tools", second))

    assert labelled("1.0", "2.0") == labelled("1", "2") != labelled("01", "02")


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", content)
    return buffer.getvalue()


def parquet(content):
    pl.read_csv(content).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


PACKINGS = {
    "csv.gz": gzip.compress,
    "csv.bz2": bz2.compress,
    "csv.xz": lzma.compress,
    "csv.zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
    "parquet": parquet,
    "parquet.gz": lambda content: gzip.compress(parquet(content)),
}


@pytest.mark.parametrize("suffix", PACKINGS)
def test_packed_files_give_the_same_graph_unless_cut_short(suffix):
    nodes, edges = Path(f"[nodes].{suffix}"), Path(f"edges*.{suffix}")
    nodes.write_bytes(PACKINGS[suffix](NODES.encode()))
    edges.write_bytes(PACKINGS[suffix](EDGES.encode()))
    assert api.import_dataset("shop", nodes, edges=edges) == imported()
    nodes.write_bytes(nodes.read_bytes()[:-12])
    with pytest.raises(HpcgnnError, match=re.escape(nodes.name)):
        api.import_dataset("shop", nodes, edges=edges)


def test_frames_give_the_same_graph():
    nodes, edges = (pl.read_csv(text.encode()) for text in (NODES, EDGES))
    nodes = nodes.cast({"label": pl.Categorical, "colour": pl.Categorical, "id": pl.Float64})
    assert api.import_dataset("shop", nodes, edges=edges) == imported()


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (NODES.encode("utf-16"), "not UTF-8"),
        (NODES.replace("red", "rosé").encode("cp1252"), "not UTF-8"),
        (NODES.replace("7.5", "7,5"), "row 5: .* has 7 cells, but row 1 has 6"),
        (NODES[:-12], "row 7: '61,toys,99.9,' has 4 cells"),
        (NODES.replace("id,", "", 1), "row 2: .* has 6 cells, but row 1 has 5"),
        (NODES.replace("green", '5" wide'), "line 5 has a stray quotation mark"),
        (NODES.replace("green", '"green'), "row 5"),
        ("9,toys,1,red,true,val\n" + NODES, "row 1: .* stands above the header"),
    ],
    ids=range(8),
)
def test_a_malformed_file_is_explained(nodes, message):
    with pytest.raises(HpcgnnError, match=f"nodes.csv.*{message}"):
        imported(nodes)


@pytest.mark.parametrize("name", ["nodes.pkl", "nodes.csv", "nodes.npz", "nodes"])
def test_a_pickle_is_never_opened(name):
    imported()
    Path(name).write_bytes(pickle.dumps(Trap()))
    for edges in (None, "edges.csv"):
        with pytest.raises(HpcgnnError):
            api.import_dataset("shop", name, edges=edges)
    assert not Path("unpickled").exists()


def test_a_huge_edge_file_is_refused_before_the_nodes_are_read():
    with Path("edges.csv").open("wb") as file:
        file.truncate(limits.LARGEST_TABLE_BYTES + 1)
    Path("nodes.csv").touch()
    with pytest.raises(HpcgnnError, match=r"edges\.csv is over the limit of 4 GiB"):
        api.import_dataset("shop", "nodes.csv", edges="edges.csv")


def test_the_limit_holds_for_unpacked_bytes(monkeypatch):
    imported()
    monkeypatch.setattr(files, "LARGEST_TABLE_BYTES", 1000)
    Path("nodes.gz").write_bytes(gzip.compress(NODES.encode() * 100))
    with pytest.raises(HpcgnnError, match="over the limit"):
        api.import_dataset("shop", "nodes.gz", edges="edges.csv")


@pytest.mark.parametrize("what", ["nodes", "edges", "columns", "features", "classes"])
def test_each_limit_is_named(what, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, what, 1)
    with pytest.raises(HpcgnnError, match=f"{what}; the limit is 1"):
        imported()
