"""The files and commands of the manual's pages, as they stand, but briefly and on a tiny graph."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hpcgnn import api
from hpcgnn.api.training import run_launch
from hpcgnn.cli import app
from tests.support import TINY, stored_runs

DOCS = Path(__file__).parents[2] / "docs"
GRAPH = TINY.replace("nodes=200", "nodes=300")

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(
        api, "launch", lambda planned, *, on_event, **_: run_launch(planned, on_event, None)
    )


def commands_of(page):
    """Also saves each of the page's files, under the name in its first line."""
    text = (DOCS / page).read_text()
    for source, name in re.findall(r"```(?:python|toml)\n(# (\S+)\n.*?)```", text, re.DOTALL):
        assert source.count("\n") < 30
        Path(name).write_text(source)
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    return [shlex.split(line.removeprefix("hpcgnn "), comments=True) for line in lines]


def run(*words):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def briefly(words):
    dataset = "--dataset" if words[0] == "train" else "--datasets"
    return run(*words, dataset, GRAPH, "--set", "epochs=4", "--set", "threads=1")


def test_each_plug_in_trains_and_its_argument_matters():
    losses = {}
    for words in commands_of("plug-ins.md"):
        if words[0] == "train":
            at = next(i for i, word in enumerate(words) if "_args." in word)
            name = words[at].partition("=")[0]
            other = "model_args.jk=max" if name.endswith("jk") else f"{name}=0.01"
            for given in (words[at], other):
                briefly([*words[:at], given, *words[at + 1 :], "--out", name])
            losses[name] = {tuple(curve) for curve in stored_runs(name)["train_loss"]}
    assert [len(curves) for curves in losses.values()] == [2] * 5


def test_the_comparison_ends_in_one_table_of_named_models():
    for words in commands_of("plug-ins.md"):
        if "compare.toml" in words:
            briefly([*words, "--set", "trials=2"])
    mine = stored_runs("comparison").filter(model="my_model:MyNet")
    settings = [json.loads(text) for text in mine.filter(seed=0)["settings_json"]]
    assert len({json.loads(own["model_args"])["alpha"] for own in settings}) == 2
    assert len({json.loads(own["loss_args"])["beta"] for own in settings}) == 2
    assert mine["seed"].to_list() == [0, 0, 1, 2]
    tables = [
        str(frame.rows()) + str(frame.columns) for frame in api.tables("comparison").frames.values()
    ]
    names = ("'GCN", "'GraphSAGE", "'GAT", "'Mine")
    assert any(all(name in table for name in names) for table in tables)


@pytest.mark.parametrize("page", ["plug-ins.md", "grids.md", "search.md"])
def test_each_launch_can_be_planned(page):
    launches = [words for words in commands_of(page) if words[0] == "launch"]
    assert launches and all("to run" in run(*words, "--dry-run") for words in launches)
