"""The examples of the manual's pages on importing, as they stand."""

import re
import shlex
from pathlib import Path

import pytest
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


def test_the_python_example_imports_both_graphs(data):
    (source,) = blocks("data.md", "python")
    exec(source)
    assert [data.find(name).size.nodes for name in ("karate", "shop")] == [34, 12]
