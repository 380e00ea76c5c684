"""From a search with no option but the dataset to calibrated decisions on a generated graph."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn import metrics

from hpcgnn import api, execute
from hpcgnn.errors import HpcgnnError
from hpcgnn.learners.base import Fitted
from tests.learners.graphs import rare_class_graph, with_scrambled_labels
from tests.support import launch_here, stored_runs

GRAPH = rare_class_graph(nodes=3000)
PARTS = np.array(["train", "train", "val", "test"])[np.arange(3000) % 4]
IS_FRAUD, IS_TEST = GRAPH.labels == 0, PARTS == "test"
SEARCH = """
datasets = ["bank"]
models = ["trees", "mlp"]
settings = { trials = 3, epochs = 25, lr = 0.05, head_hidden = 8, shrinkage = 0.2, threads = 1 }
[search]
across_models = true
ensemble = 3
space.leaves = [4]
space.hops = [0, 1]
"""


def import_bank(graph=GRAPH):
    nodes = pl.DataFrame(graph.features).with_columns(
        id=np.arange(3000), label=pl.Series(graph.class_names).gather(graph.labels), split=PARTS
    )
    edges = pl.DataFrame(np.stack(graph.adjacency.tocoo().coords, axis=1), ["source", "target"])
    return api.import_dataset("bank", nodes, edges=edges, id="id", label="label", split="split")


def test_the_rare_class_is_ranked_found_and_given_its_true_rate(data, monkeypatch):
    graph = data.load(import_bank())
    launch_here(SEARCH)
    monkeypatch.delattr(execute, "fit")  # the search kept all that follows
    predictor = api.Predictor("bank")
    frame = predictor.predictions(probabilities=True)
    assert frame.columns == ["id", "prediction", "probability", "split", "p_fraud", "p_ok"]
    assert frame["split"].to_list() == PARTS.tolist()
    of_fraud, is_called = frame["p_fraud"].to_numpy(), (frame["prediction"] == "fraud").to_numpy()
    assert (frame["p_fraud"] + frame["p_ok"]).to_numpy() == pytest.approx(1)
    assert np.array_equal(frame["probability"], np.where(is_called, of_fraud, frame["p_ok"]))
    assert of_fraud.mean() == pytest.approx(IS_FRAUD.mean(), rel=0.2)
    by_true_rule = expit(GRAPH.features[:, :2] @ [2, 1] - 4.4) >= of_fraud[is_called].min()
    ours, ideal = (
        metrics.f1_score(IS_FRAUD[IS_TEST], c[IS_TEST]) for c in (is_called, by_true_rule)
    )
    assert ours == pytest.approx(ideal, abs=0.1) and is_called.sum() > np.sum(of_fraud >= 0.5)

    precision = metrics.average_precision_score(IS_FRAUD[IS_TEST], of_fraud[IS_TEST])
    assert f"test {precision:.1%} average precision" in predictor.summary()
    assert "'fraud' is predicted from a probability of 0." in predictor.summary()
    rows = stored_runs().filter((pl.col("test_score") - precision).abs() < 1e-6)
    assert (~is_called).astype(int).tolist() in rows["predictions"].to_list()

    predictor.model().save("model.npz")
    assert np.array_equal(Fitted.load("model.npz").predict(graph) == 0, is_called)
    eager = api.predict("bank", threshold=0.05, probabilities=True)
    assert (eager["prediction"] == "fraud").equals(eager["p_fraud"] >= 0.05)


def test_test_labels_change_no_member_probability_or_threshold():
    outcomes = []
    for graph in (GRAPH, with_scrambled_labels(GRAPH, np.flatnonzero(IS_TEST))):
        import_bank(graph)
        launch_here(SEARCH)
        predictor = api.Predictor("bank")
        members = [(member.run.model, member.run.settings) for member in predictor.choice.members]
        threshold = predictor.summary().splitlines()[-1]
        outcomes.append((members, threshold, predictor.predictions(probabilities=True).rows()))
    assert outcomes[0] == outcomes[1] and len(outcomes[0][0]) > 1


@pytest.mark.slow
def test_a_refit_borrows_the_calibration_of_the_validated_model():
    import_bank()
    api.train("bank", "trees", settings={"threads": 1, "epochs": 25, "class_weights": "balanced"})
    frame = api.predict("bank", refit=True, probabilities=True)
    assert frame["p_fraud"].mean() == pytest.approx(IS_FRAUD.mean(), rel=0.3)


def test_weights_and_embeddings_come_from_the_best_network_where_trees_predict():
    import_bank()
    api.train("bank", "trees", settings={"threads": 1, "epochs": 25})
    with pytest.raises(HpcgnnError, match="holds no neural network for bank"):
        api.Predictor("bank").weights()
    assert api.predict("bank", embeddings=True).columns[4:] == ["embedding_0", "embedding_1"]
    api.train("bank", "gcn", settings={"epochs": 1, "hidden": [5], "head": "linear"})
    predictor = api.Predictor("bank")
    assert str(predictor.choice) == "trees of seed 0"
    assert predictor.weights()["encoder.convs.0.lin.weight"].shape == (5, 4)
    assert predictor.predictions(embeddings=True).width == 4 + 5


def test_a_model_that_is_trained_again_is_reported_with_its_own_score():
    import_bank()
    settings = {"epochs": 1, "lr": 1e-9, "head": "linear", "objective": "accuracy"}
    row = api.train("bank", "mlp", settings=settings)
    path = f"results/runs/{row['run_id']}.parquet"
    stored_runs().with_columns(val_score=0.999, test_score=0.999).write_parquet(path)
    summary = api.Predictor("bank").summary()
    assert f"val {row['val_score']:.1%}, test {row['test_score']:.1%} accuracy" in summary
    assert "1 model had to be trained again" in summary and "no better than always" in summary
