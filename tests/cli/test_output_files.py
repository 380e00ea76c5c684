"""No command replaces a file that hpcgnn did not write, unless forced."""

import json
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from hpcgnn import api
from hpcgnn.cli import app
from hpcgnn.errors import HpcgnnError
from hpcgnn.output_files import RECORD_NAME
from tests.support import BRIEF, TINY, launch_here

PREDICT = ["predict", "--dataset", TINY, "--to"]
TABLE_OF_0_2 = 'id,prediction,probability,split\n007,"cat, wild",0.9134,train\nb,ant,0.5,test\n'
SEARCH = "search = { space.dropout = [0.1] }"


@pytest.fixture(autouse=True)
def trained(data):
    api.train(TINY, "gcn", settings=BRIEF)


def run(*arguments):
    CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    "command",
    [
        [*PREDICT, "nodes.csv"],
        [*PREDICT, "nodes.parquet"],
        [*PREDICT, "new.csv", "--disputed", "nodes.tsv"],
        [*PREDICT, "new.csv", "--weights", "mine.safetensors"],
        ["export-studies", "--to", "mine.db"],
    ],
    ids=lambda command: command[-1],
)
@pytest.mark.slow
def test_a_file_is_replaced_only_if_forced_or_as_hpcgnn_left_it(command):
    if "export-studies" in command:
        launch_here(SEARCH, datasets=[TINY], models=["gcn"], seeds=[0], settings=BRIEF)
    (path := Path(command[-1])).write_text("id,label\n1,a\n")
    with pytest.raises(HpcgnnError, match="hpcgnn did not write it"):
        run(*command)
    assert path.read_text() == "id,label\n1,a\n"
    assert not Path("new.csv").exists()

    run(*command, "--force")
    forced = path.stat().st_ino
    assert path.read_bytes() != b"id,label\n1,a\n"
    run(*command)
    assert path.stat().st_ino != forced

    path.write_bytes(edited := path.read_bytes() + b"\n")
    with pytest.raises(HpcgnnError, match="has been changed"):
        run(*command)
    assert path.read_bytes() == edited


def test_one_corrected_cell_makes_a_table_the_user_s():
    api.predict(TINY, to="p.csv")
    Path("p.csv").write_text(Path("p.csv").read_text().replace("train", "test", 1))
    with pytest.raises(HpcgnnError, match="has been changed"):
        api.predict(TINY, to="p.csv")


def test_the_output_of_version_0_2_is_recognised():
    Path("p.csv").write_text(TABLE_OF_0_2)
    pl.read_csv("p.csv").write_parquet("p.parquet")
    assert api.predict(TINY, to="p.csv").height == pl.read_csv("p.csv").height
    assert api.predict(TINY, to="p.parquet").equals(pl.read_parquet("p.parquet"))
    api.Predictor(TINY).save_weights("w.safetensors")
    Path(RECORD_NAME).unlink()
    api.Predictor(TINY).save_weights("w.safetensors")


@pytest.mark.parametrize(
    "content",
    [TABLE_OF_0_2.replace("\n", end) for end in (",note\n", "\r\n")] + [f"{TABLE_OF_0_2}# fine\n"],
)
def test_a_table_of_version_0_2_that_was_added_to_or_saved_again_is_the_user_s(content):
    Path("p.csv").write_bytes(content.encode())
    with pytest.raises(HpcgnnError, match="--force"):
        api.predict(TINY, to="p.csv")


def test_a_report_keeps_an_edited_table_and_updates_the_rest():
    folder = api.report(figures=False).folder
    (edited,) = folder.glob("*/table1-accuracy.tex")
    edited.write_text("my caption")
    page, said = (folder / "tables.md").read_text(), []
    api.train(TINY, "mlp", settings=BRIEF)
    for _ in range(2):
        api.report(figures=False, on_event=lambda notice: said.append(notice.text))
    assert edited.read_text() == "my caption" and (folder / "tables.md").read_text() != page
    assert [f"{edited} has been changed" in text for text in said] == [True, True]
    run("report", "--no-figures", "--force")
    assert "tabular" in edited.read_text()


def test_a_report_of_version_0_2_is_replaced():
    (folder := Path("results/report/old")).mkdir(parents=True)
    for name in ("../tables.md", "stale.md", "mine.md"):
        (folder / name).write_text("old")
    (folder / "../.written.json").write_text(json.dumps(["tables.md", "old/stale.md"]))
    api.report(figures=False)
    assert (folder / "../tables.md").read_text().startswith("# Results")
    assert [path.name for path in folder.iterdir()] == ["mine.md"]
    assert not (folder / "../.written.json").exists()
