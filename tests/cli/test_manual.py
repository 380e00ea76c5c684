"""The files and commands of the manual's pages, as they stand, but briefly and on a tiny graph."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from hpcgnn import api
from hpcgnn.api.training import run_launch
from hpcgnn.cli import app
from hpcgnn.cluster.events import ignore
from tests.data.test_manual import blocks
from tests.support import TINY, stored_runs

DOCS = Path(__file__).parents[2] / "docs"
GRAPH = TINY.replace("nodes=200", "nodes=300")

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(
        api, "launch", lambda planned, *, on_event=ignore, **_: run_launch(planned, on_event, None)
    )


def commands_of(page):
    """Also saves each of the page's files, under the name in its first line."""
    text = (DOCS / page).read_text()
    for source, name in re.findall(r"```(?:python|toml)\n(# (\S+)\n.*?)```", text, re.DOTALL):
        assert source.count("\n") < 30
        Path(name).write_text(source)
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("hpcgnn ")]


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
    choices = api.tables("comparison").frames["search-choices"]["settings"]
    assert choices.str.contains("model_args.alpha=0", literal=True).any()


def write_the_guide_s_tables():
    for name, text in zip(("nodes", "edges"), blocks("own-graph.md", "csv"), strict=True):
        Path(f"{name}.csv").write_text(text)
        Path(f"{name}-next-week.csv").write_text(text.replace("C-2", "D-1"))
        pl.read_csv(f"{name}.csv").rename({"category": "label"}, strict=False).write_parquet(
            f"{name}.parquet"
        )


@pytest.mark.parametrize("page", ["../README.md", *sorted(p.name for p in DOCS.glob("*.md"))])
def test_each_launch_can_be_planned(page):
    for folder in ("results/reference", "benchmarks/grids"):
        shutil.copytree(DOCS.parent / folder, folder)
    write_the_guide_s_tables()
    commands_of("plug-ins.md")
    if page == "edges.md":
        pl.read_csv("edges.csv").rename({"weight": "amount", "type": "kind"}).write_csv("edges.csv")
        pl.read_parquet("nodes.parquet").write_csv("nodes.csv")
    for words in commands_of(page):
        if words[:2] == ["data", "import"]:
            assert "Imported" in run(*words)
        elif words[0] == "launch":
            assert "to run" in run(*words, "--dry-run")


@pytest.mark.parametrize(
    "page", ["data.md", "grids.md", "label-noise.md", "report.md", "search.md", "study.md"]
)
def test_each_command_of_a_page_runs_in_turn(page):
    shutil.copytree(DOCS.parent / "benchmarks/grids", "benchmarks/grids")
    write_the_guide_s_tables()
    for words in commands_of(page):
        if {"fetch", "--slurm", "--dry-run"} & {*words}:
            continue
        if words[0] == "launch":
            searching = (
                ["--set", "trials=2", "--set", "split=random"] if page == "search.md" else []
            )
            briefly([*words, *searching, "--seeds", "0"])
        elif words[0] == "train":
            briefly(words)
        else:
            run(*words, *(["--no-figures"] if words[0] == "report" else []))
    assert not stored_runs().is_empty()


def test_the_guides_lead_from_two_tables_to_next_week_s_predictions(monkeypatch):
    write_the_guide_s_tables()
    few = {"trials": 6, "epochs": 5, "threads": 1}
    monkeypatch.setattr(
        api, "plan", lambda *a, plan=api.plan, **k: plan(*a, **k | {"settings": few})
    )
    run(*commands_of("own-graph.md")[0])
    run(*commands_of("own-graph.md")[1])
    for words in commands_of("predict.md"):
        run(*words)
    assert pl.read_csv("next-week.csv")["id"][-1] == "D-1"
    names = {"nodes_frame": pl.read_csv("nodes.csv"), "edges_frame": pl.read_csv("edges.csv")}
    for source in blocks("predict.md", "python"):
        exec(source, names)
    assert len(names["later"]) == 12 and names["hidden"].shape == (1500, 64)
    for page in ("own-graph.md", "store.md", "report.md"):
        exec(blocks(page, "python")[0], names)
    assert len(names["predictions"]) == 12 and not names["runs"].is_empty()
    for words in (commands_of("own-graph.md")[2], *commands_of("trees.md")):
        run(*words)
    assert pl.read_csv("predictions.csv")["prediction"].is_in(["garden", "kitchen"]).all()


def test_the_training_core_s_examples_run():
    names = {}
    for source in blocks("architecture.md", "python")[1:]:
        exec(source.replace("nodes=5000", "nodes=300"), names)
    assert names["result"].epochs_run == 100 and len(names["probabilities"]) == 300
