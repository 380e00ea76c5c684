import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from benchmarks.stock import StockModel, edge_index_of
from hpcgnn import api, execute
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import as_dense
from hpcgnn.errors import HpcgnnError
from hpcgnn.registry import ENCODERS, NETWORKS
from hpcgnn.task.splits import FOLDS, fold_split, random_split
from hpcgnn.train.settings import Settings
from tests.support import hpcgnn, launch_here, stored_runs

GRAPH = generate(Recipe(nodes=400, features=30, classes=3, density=0.3, homophily=0.9))
IDS = ["007", "=1+1", "-5", *(f"node {number}" for number in range(3, 400))]
NAMES = np.array(["ant", "bee", "cat, wild"])
TRUTH = NAMES[GRAPH.labels]
BLANK = np.arange(400) % 5 == 0
QUICK = {"hidden": [16, 16], "head_hidden": 8, "epochs": 40, "lr": 0.02, "precision": "fp32"}
SEARCH = """
datasets = ["shop"]
models = ["gcn", "sage"]
settings = { trials = 4, hidden = [16, 16], head = "none", epochs = 40, lr = 0.02 }
search = { across_models = true, ensemble = 3, prune = false, space.dropout = [0, 0.2, 0.4] }
"""


def import_shop(labels=TRUTH):
    nodes = pl.DataFrame(as_dense(GRAPH.features)).with_columns(
        id=pl.Series(IDS), label=pl.Series(np.where(BLANK, "", labels))
    )
    nodes.write_csv("nodes.csv")
    targets, sources = (np.array(IDS)[end] for end in GRAPH.adjacency.tocoo().coords)
    pl.DataFrame({"source": sources, "target": targets}).write_csv("edges.csv")
    return api.import_dataset("shop", "nodes.csv", edges="edges.csv", id="id", label="label")


@pytest.fixture
def fits(monkeypatch):
    """The settings of each training from now on."""
    calls, fit = [], execute.fit
    monkeypatch.setattr(execute, "fit", lambda *a, **k: (calls.append(a[2]), fit(*a, **k))[1])
    return calls


def test_the_ensemble_predicts_under_the_user_s_ids_and_names_without_training(data, fits):
    graph = data.load(import_shop())
    launch_here(SEARCH)
    fits.clear()
    frame = api.predict("shop")
    assert not fits
    assert frame.columns == ["id", "prediction", "probability", "split"]
    assert frame["id"].to_list() == IDS
    (stored,) = stored_runs().filter(model="ensemble")["predictions"]
    assert frame["prediction"].to_list() == NAMES[stored].tolist()
    assert np.mean((frame["prediction"].to_numpy() == TRUTH)[BLANK]) > 0.85
    assert frame["probability"].is_between(1 / 3, 1).all()
    assert set(frame["split"].filter(BLANK)) == {"unlabelled"}
    for part, nodes in random_split(graph, 0)._asdict().items():
        assert np.array_equal(np.flatnonzero(frame["split"] == part), nodes)

    shutil.rmtree("results/artifacts")
    assert api.predict("shop")["prediction"].equals(frame["prediction"])
    (members,) = stored_runs().filter(model="ensemble")["settings_json"]
    assert len(fits) == len(json.loads(members)["members"]) > 1


@pytest.mark.slow
def test_without_an_ensemble_the_best_clean_run_is_trained_again_up_to_its_best_epoch(fits):
    import_shop()
    api.train("shop", "mlp", settings=QUICK)
    best = api.train("shop", "gcn", settings=QUICK | {"dropout": 0.2})
    api.train("shop", "sage", settings=QUICK | {"feature_noise": 1e-9})
    api.train("shop", "gcn", seed=1, settings=QUICK | {"lr": 1e-9})
    fits.clear()
    for _ in range(2):
        assert api.predict("shop")["prediction"].to_list() == NAMES[best["predictions"]].tolist()
    assert [settings.epochs for settings in fits] == [best["best_epoch"]]
    assert api.Predictor("shop", seed=1).choice.members[0].run.settings.lr == 1e-9
    assert len(stored_runs()) == 4
    with pytest.raises(HpcgnnError, match=r"--datasets shop --seeds 3 --out \S+/results$"):
        api.Predictor("shop", seed=3)


def test_results_of_earlier_data_under_the_same_name_are_not_used():
    import_shop()
    api.train("shop", "gcn", settings=QUICK)
    import_shop(np.roll(TRUTH, 1))
    with pytest.raises(HpcgnnError, match="no run without noise for the present data of shop"):
        api.predict("shop")


@pytest.mark.slow
def test_test_labels_count_only_in_a_refit(data):
    test, outcomes = random_split(data.load(import_shop()), 0).test, []
    scrambled = TRUTH.copy()
    scrambled[test] = np.roll(TRUTH[test], 1)
    for labels in (TRUTH, scrambled):
        import_shop(labels)
        launch_here(SEARCH)
        outcomes.append([api.predict("shop", refit=refit) for refit in (False, True)])
    (plain, refitted), (other_plain, other_refitted) = outcomes
    assert plain.equals(other_plain) and not refitted.equals(other_refitted)
    assert refitted["split"].to_list() == np.where(BLANK, "unlabelled", "train").tolist()
    assert stored_runs()["test_accuracy"].is_not_nan().all()


@pytest.mark.parametrize("model", NETWORKS)
@pytest.mark.slow
def test_exported_weights_give_the_same_predictions_in_stock_pyg(data, model):
    graph = data.load(import_shop())
    api.train("shop", model, settings=QUICK | {"norm": "batch", "feature_scaling": "row"})
    predictor = api.Predictor("shop")
    predictor.save_weights("model.safetensors")
    with safe_open("model.safetensors", "pt") as file:
        settings, classes = (json.loads(file.metadata()[key]) for key in ("settings", "classes"))
    stock = StockModel(model, Settings(**settings), 30, 3).eval()
    stock.load_state_dict(load_file("model.safetensors"))
    inputs = api.to_pyg("shop", feature_scaling=settings["feature_scaling"])
    assert torch.equal(inputs.edge_index, edge_index_of(graph))
    logits = stock(inputs.x, inputs.edge_index)
    frame = predictor.predictions(embeddings=True)
    assert frame["prediction"].to_list() == [classes[code] for code in logits.argmax(1)]
    if model in ENCODERS:
        embeddings = frame.select(pl.col("^embedding_.*$")).to_torch()
        through_head = stock.head["output"](stock.head["hidden"](embeddings).relu())
        assert torch.allclose(through_head, logits, atol=1e-3)


def test_flipped_labels_are_disputed():
    flipped = (np.arange(400) % 10 == 1) & ~BLANK
    import_shop(np.where(flipped, NAMES[(GRAPH.labels + 1) % 3], TRUTH))
    api.train("shop", "gcn", settings=QUICK | {"head": "none", "weight_decay": 0.01})
    predictor = api.Predictor("shop")
    disputed = predictor.disputed_labels()
    assert predictor.noise_rate() == pytest.approx(flipped[~BLANK].mean(), abs=0.04)
    nodes = [IDS.index(name) for name in disputed["id"]]
    assert flipped[nodes].mean() > 0.7 and flipped[nodes].sum() > 0.6 * flipped.sum()
    assert (disputed["label"] != disputed["prediction"]).all()
    assert (disputed["probability"] - disputed["label_probability"]).is_sorted(descending=True)


@pytest.mark.slow
def test_labels_that_nothing_predicts_are_not_disputed():
    import_shop(np.random.default_rng(0).permutation(TRUTH))
    api.train("shop", "gcn", settings=QUICK)
    predictor = api.Predictor("shop")
    assert predictor.disputed_labels().is_empty() and predictor.noise_rate() is None


def test_every_label_is_held_out_of_exactly_one_fold(data):
    graph = data.load(import_shop())
    splits = [fold_split(graph, 0, fold) for fold in range(FOLDS)]
    assert sorted(np.concatenate([s.test for s in splits])) == np.flatnonzero(~BLANK).tolist()
    assert all(sorted([*s.train, *s.test]) == np.flatnonzero(~BLANK).tolist() for s in splits)


@pytest.mark.slow
def test_the_command_writes_files_in_which_ids_stay_text():
    import_shop()
    api.train("shop", "gcn", settings=QUICK)
    predict = ["predict", "--dataset", "shop", "--to"]
    assert "must be a file whose name ends in .csv" in hpcgnn(*predict, "p.xlsx", code=1).stderr
    others = ["--disputed", "d.parquet", "--weights", "w.safetensors", "--probabilities"]
    done = hpcgnn(*predict, "p.csv", *others)
    assert pl.read_csv("p.csv", infer_schema=False).columns[4:] == [f"p_{name}" for name in NAMES]
    assert "1 values that a spreadsheet would run" in done.stderr
    assert pl.read_csv("p.csv", infer_schema=False)["id"].to_list() == ["007", "'=1+1", *IDS[2:]]
    assert "label" in pl.read_parquet("d.parquet").columns and Path("w.safetensors").exists()
    api.predict("shop", to="p.parquet")
    assert pl.read_parquet("p.parquet")["id"].to_list() == IDS


def test_a_model_without_a_head_gives_its_last_hidden_layer_as_embeddings():
    import_shop()
    api.train("shop", "gcn", settings=QUICK | {"head": "none", "hidden": [9, 7, 5]})
    assert api.predict("shop", embeddings=True).columns[4:] == [f"embedding_{n}" for n in range(7)]
