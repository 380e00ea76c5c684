"""The examples of the manual's pages on importing, as they stand."""

import gzip
import re
import shlex
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
import xlsxwriter
from typer.testing import CliRunner

from hpcgnn.cli import app

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def tables():
    for name, text in zip(("nodes.csv", "edges.csv"), blocks("own-graph.md", "csv"), strict=True):
        Path(name).write_text(text)


def test_the_guide_shows_what_its_import_prints():
    command = blocks("own-graph.md", "sh")[0].splitlines()[0]
    printed = CliRunner().invoke(app, shlex.split(command)[1:]).stdout
    assert [printed] == blocks("own-graph.md", "text")


def test_each_kind_of_source_in_the_table_gives_the_same_graph(data):
    nodes = pl.DataFrame({"id": range(12), "size": np.arange(12) ** 2 % 7, "label": [0, 1] * 6})
    edges = pl.DataFrame({"source": range(11), "target": range(1, 12)})
    labels = nodes.drop("size")
    tables = {"nodes": nodes, "edges": edges, "labels": labels, "features": nodes.drop("label")}
    for name, table in tables.items():
        table.write_csv(f"{name}.csv")
        table.write_csv(f"{name}.txt", include_header=False, separator=" ")
    with xlsxwriter.Workbook("graph.xlsx") as book:
        nodes.write_excel(book, "nodes")
        edges.write_excel(book, "edges")
    path = nx.path_graph(12)
    nx.set_node_attributes(path, nodes.rows_by_key("id", named=True, unique=True))
    nx.write_graphml(path, "graph.graphml")
    np.savez("graph.npz", x=nodes[["size"]], y=nodes["label"], edge_index=edges)
    raw = {"edge": edges, "node-feat": nodes[["size"]], "node-label": nodes[["label"]]}
    Path("ogbn_arxiv/raw").mkdir(parents=True)
    for name, table in (raw | {"num-node-list": pl.DataFrame([12])}).items():
        text = table.write_csv(include_header=False).encode()
        Path(f"ogbn_arxiv/raw/{name}.csv.gz").write_bytes(gzip.compress(text))

    commands = re.findall(r"\| `hpcgnn (data import mine .*)` \|", (DOCS / "data.md").read_text())
    assert len(commands) == 7
    for command in commands:
        done = CliRunner().invoke(app, command, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        graph = data.load(data.find("mine"))
        assert graph.labels.tolist() == [0, 1] * 6
        assert np.array_equal(graph.adjacency.toarray(), nx.to_numpy_array(path))


def test_the_python_example_imports_both_graphs(data):
    (source,) = blocks("data.md", "python")
    exec(source)
    assert [data.find(name).size.nodes for name in ("karate", "shop")] == [34, 12]
