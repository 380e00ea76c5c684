"""`export-model` and `apply`, on generated tables with mixed columns and valued edges."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hpcgnn import api, execute
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.errors import HpcgnnError
from tests.predict.bank import EDGES, NODES, OLD_EDGES, OLD_NODES, export_bank
from tests.support import BRIEF, hpcgnn

FORMAT_1 = Path(__file__).with_name("model-format-1")
MODEL = FORMAT_1 / "bank.hpcgnn"


def applied(nodes=NODES, edges=EDGES, file=MODEL, **options):
    return api.apply(file, nodes, edges=edges, probabilities=True, **options)


def shuffled(table):
    return table.sample(fraction=1, shuffle=True, seed=0).select(reversed(table.columns))


def train_one(model, nodes=OLD_NODES):
    api.import_dataset("bank", nodes, edges=OLD_EDGES)
    api.train("bank", model, settings=BRIEF)


def with_changed_json(name, change):
    arrays = dict(np.load(MODEL))
    text = change(arrays[name].tobytes().decode())
    np.savez("changed.npz", **arrays | {name: np.frombuffer(text.encode(), np.uint8)})
    return "changed.npz"


@pytest.mark.slow
def test_the_file_alone_gives_what_predict_does(data, monkeypatch):
    exported = export_bank("bank.hpcgnn", threshold=0.2)
    assert "the ensemble of" in exported.summary
    expected = api.predict("bank", probabilities=True, threshold=0.2).drop("split")
    shutil.rmtree("results"), shutil.rmtree(data.root), monkeypatch.delattr(execute, "fit")
    assert_frame_equal(applied(OLD_NODES, OLD_EDGES, "bank.hpcgnn"), expected, abs_tol=1e-5)
    assert expected["prediction"].n_unique() == 2
    assert not data.root.exists()


def test_a_file_of_format_1_scores_as_it_did():
    expected = pl.read_csv(FORMAT_1 / "predictions.csv")
    nodes, edges = FORMAT_1 / "nodes.csv", FORMAT_1 / "edges.csv"
    assert_frame_equal(applied(nodes, edges), expected, check_dtypes=False, abs_tol=1e-5)


def test_the_order_of_rows_and_columns_changes_no_bit():
    nodes = shuffled(NODES.drop("label", "split").with_columns(extra=1))
    again = applied(nodes, shuffled(EDGES))
    assert again["id"].equals(nodes["id"])
    assert again.sort("id").equals(applied().sort("id"))


def test_unseen_categories_and_edge_types_are_fine_and_named():
    nodes, notes = NODES.with_columns(pl.col("country").replace("A", "Z")), []
    more = EDGES.head(50).with_columns(type=pl.lit("fax"))
    with_faxes = applied(nodes, pl.concat([more, EDGES]), on_event=notes.append)
    assert with_faxes.equals(applied(nodes))
    said = " ".join(note.text for note in notes)
    assert "'fax'" in said and "'country'" in said


def test_weights_of_a_sign_that_training_never_saw_are_counted():
    refunds, notes = pl.col("weight") * pl.Series([-1] * 3 + [1] * (len(EDGES) - 3)), []
    applied(edges=EDGES.with_columns(refunds), on_event=notes.append)
    assert [note.text.partition(",")[0] for note in notes] == [
        "The built-in layers leave out 3 edges"
    ]


@pytest.mark.parametrize(
    "change", [pl.col("type") + "s", pl.lit(None, pl.String).alias("type"), -pl.col("weight")]
)
def test_edges_that_are_mostly_of_new_kinds_are_refused(change):
    with pytest.raises(HpcgnnError, match=r"Most of these edges .* 'device', 'payment'"):
        applied(edges=EDGES.with_columns(change))


def test_a_refusal_suggests_no_option_that_only_the_import_has():
    Path("cut.csv").write_text("source,target,weight,type\na1,a2,1,device\na1,a3")
    for edges, ending in (
        (EDGES.with_columns(weight=float("nan")), "is no weight. Rows like it: 399 more."),
        ("cut.csv", "holds a ','."),
    ):
        with pytest.raises(HpcgnnError) as refusal:
            applied(edges=edges)
        assert str(refusal.value).endswith(ending)
    Path("wide.csv").write_text(NODES.write_csv(), "utf-16-le")
    with pytest.raises(HpcgnnError, match="--encoding"):
        applied("wide.csv")


def test_a_week_without_some_type_keeps_the_others_apart():
    payments = EDGES.filter(type="payment")
    weightless = EDGES.with_columns(pl.col("weight") * (pl.col("type") == "payment"))
    assert applied(edges=payments).equals(applied(edges=weightless))
    assert not applied(edges=payments).equals(applied())


@pytest.mark.parametrize("column", ["id", "amount", "memo", "weight", "type"])
def test_a_missing_column_is_named(column):
    with pytest.raises(HpcgnnError, match=f"'{column}'"):
        applied(NODES.drop(column, strict=False), EDGES.drop(column, strict=False), to="out.csv")
    assert not Path("out.csv").exists()


def test_other_files_are_refused():
    Path("cut.hpcgnn").write_bytes(MODEL.read_bytes()[:-100])
    np.savez("pickled.npz", **{"header.json": np.array([{}])})
    np.save("array.npy", np.ones(3))
    for file in ("cut.hpcgnn", "pickled.npz", "array.npy", FORMAT_1 / "nodes.csv"):
        with pytest.raises(HpcgnnError, match="is not a model that `hpcgnn export-model` wrote"):
            applied(file=file)
    with pytest.raises(HpcgnnError, match=r"Cannot read .*none: No such file"):
        applied(file="none")
    newer = with_changed_json("header.json", lambda t: json.dumps({"format_version": 2}))
    with pytest.raises(HpcgnnError, match="written by a newer hpcgnn"):
        applied(file=newer)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"model": "sage"', '"model": "unasked:Layer"'),
        ('"model": "sage"', '"plug_in": "unasked:Layer"'),
        ("calibrated:Calibrated", "base:Path"),
        ("calibrated:Calibrated", "absent:Model"),
    ],
)
def test_a_file_imports_nothing_by_itself(old, new, monkeypatch):
    Path("unasked.py").write_text("")
    monkeypatch.syspath_prepend(".")
    with pytest.raises(HpcgnnError):
        applied(file=with_changed_json("model.json", lambda text: text.replace(old, new)))
    assert "unasked" not in sys.modules


def test_no_file_of_the_user_s_is_replaced():
    Path("mine.csv").write_text("mine"), Path("mine.hpcgnn").write_text("mine")
    with pytest.raises(HpcgnnError, match="hpcgnn did not write it"):
        applied(to="mine.csv")
    with pytest.raises(HpcgnnError, match="hpcgnn did not write it"):
        api.export_model("bank", to="mine.hpcgnn")
    with pytest.raises(HpcgnnError, match="no name for a model's file"):
        api.export_model("bank", to="mine.csv", force=True)


def test_a_graph_that_came_without_an_encoder_is_told_what_to_do(data):
    data.add("old", generate(Recipe(nodes=30, features=5, classes=2)))
    with pytest.raises(HpcgnnError, match="Import its tables under the same name"):
        api.export_model("old", to="old.hpcgnn")
    with pytest.raises(HpcgnnError, match="cora was not imported"):
        api.export_model("cora", to="cora.hpcgnn")


@pytest.mark.slow
def test_dates_may_come_in_another_format():
    nodes = OLD_NODES.with_columns(day=pl.int_range(200).cast(pl.Date))
    train_one("mlp", nodes)
    model = api.export_model("bank", to="bank.hpcgnn")
    respelt = nodes.with_columns(pl.col("day").dt.strftime("%d/%m/%Y"))
    again = model.apply(respelt, edges=OLD_EDGES, date_format="%d/%m/%Y")
    assert again.equals(model.apply(nodes, edges=OLD_EDGES))


@pytest.mark.slow
def test_a_featureless_graph_scores_its_own_nodes_and_new_ones():
    train_one("gcn", OLD_NODES.select("id", "label"))
    model = api.export_model("bank", to="bank.hpcgnn")
    again = model.apply(shuffled(OLD_NODES), edges=OLD_EDGES, probabilities=True)
    expected = api.predict("bank", probabilities=True).drop("split")
    assert_frame_equal(again.sort("id"), expected.sort("id"), abs_tol=1e-5)
    assert model.apply(NODES, edges=EDGES)["probability"].is_finite().sum() == len(NODES)


@pytest.mark.slow
def test_the_commands_run_a_plug_in_only_when_trusted_and_unchanged():
    Path("ours.py").write_text("from torch_geometric.nn import GraphConv as Conv\n")
    train_one("ours:Conv")
    expected = api.predict("bank").drop("split")
    assert hpcgnn("export-model", "--dataset", "bank", "--to", "m").stdout == "The model is in m\n"
    OLD_NODES.write_csv("nodes.csv"), OLD_EDGES.write_csv("edges.csv")
    command = ("apply", "m", "nodes.csv", "--edges", "edges.csv", "--to", "out.parquet")
    with pytest.raises(HpcgnnError, match="would import and run 'ours:Conv'"):
        applied(file="m")
    done = hpcgnn(*command, "--trust-plug-ins", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.search(r"\| +torch\n", done.stderr) and not re.search(r"\| +ray\n", done.stderr)
    assert_frame_equal(pl.read_parquet("out.parquet"), expected, abs_tol=1e-5)
    Path("ours.py").write_text("from torch_geometric.nn import GCNConv as Conv\n")
    assert "is not the one that m was" in hpcgnn(*command, "--trust-plug-ins", code=1).stderr
