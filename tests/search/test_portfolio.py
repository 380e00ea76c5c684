"""Recipes that suit a graph, and a number of trials that suits its size."""

import math
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from hpcgnn import api
from hpcgnn.data.cache import DataCache
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.budget import FEWEST_TRIALS
from hpcgnn.search.sampler import first_trials
from hpcgnn.search.trials import Trials
from hpcgnn.store.layout import Store
from hpcgnn.task.splits import random_split
from hpcgnn.task.task import make_task
from hpcgnn.task.traits import Traits
from hpcgnn.train.settings import Settings
from tests.report.stores import table
from tests.search.test_search import history, study_of
from tests.support import TINY, launch_here, stored_runs

BEST = Path(__file__).parents[2].joinpath("tuning/best.toml").read_text()
GRID = f"""
datasets = ["{TINY}"]
models = ["gcn"]
settings = {{ trials = 3, epochs = 2, head = "none" }}
[search]
cheapest_first = false
usual = {{ hidden = [4, 4], lr = 0.01 }}
first = [
    {{ hidden = [16, 16], suits = {{ homophily.low = 0.3, nodes.high = 201 }} }},
    {{ hidden = [12, 12], suits.homophily.high = 0.3 }},
    {{ hidden = [8, 8], suits.label_rate.low = 0.6 }},
    {{ lr = 0.02 }},
]
space = {{ hidden = [[4, 4], [8, 8], [12, 12], [16, 16]], lr = [0.01, 0.02] }}
"""


def task_of(graph, **changes):
    return make_task(graph, Settings(**changes), 0)


@pytest.mark.parametrize("homophily", [0.2, 0.9])
def test_homophily_is_the_assortativity_of_the_training_labels(homophily):
    graph = generate(Recipe(nodes=300, features=4, classes=3, homophily=homophily))
    task = task_of(graph)
    among = nx.from_scipy_sparse_array(graph.adjacency).subgraph(task.train.nodes.tolist())
    nx.set_node_attributes(among, dict(enumerate(graph.labels.tolist())), "label")
    expected = nx.attribute_assortativity_coefficient(among, "label")
    assert Traits.of(graph.size, task).homophily == pytest.approx(expected)


def test_homophily_is_unknown_among_a_handful_of_labels(small_graph):
    task = task_of(small_graph, train_fraction=0.2)
    assert 10 < small_graph.adjacency[task.train.nodes][:, task.train.nodes].nnz < 40
    assert math.isnan(Traits.of(small_graph.size, task).homophily)


def test_the_recipes_that_suit_the_graph_are_tried_as_listed(data, small_graph):
    labels = np.random.default_rng(0).permutation(small_graph.labels)
    data.add("unlike", replace(small_graph, labels=labels))
    for name, widest in ((TINY, 16), ("unlike", 12)):
        trials = study_of(launch_here(GRID, datasets=[name])).trials
        tried = [(trial.settings["hidden"][0], trial.settings["lr"]) for trial in trials]
        assert tried == [(widest, 0.01), (8, 0.01), (4, 0.02)]


def test_a_graph_that_cannot_be_read_decides_no_recipe(data, monkeypatch):
    def unreadable(*_):
        raise HpcgnnError("The disk did not answer.")

    (spec,) = launch_here(GRID, out="first").sweep.studies.values()
    monkeypatch.setattr(DataCache, "load", unreadable)
    trials = Trials(spec, Store.at("results"), data)
    with pytest.raises(HpcgnnError, match="did not answer"):
        next(trials.unfinished())
    assert not trials.record.trials


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("suits.label_rate", "suits.labelrate", "label_rate"),
        ("suits.label_rate.low", "suits.label_rate", "a range for each trait"),
        ("label_rate.low = 0.6", 'label_rate.low = "much"', "a range for each trait"),
        ("[4, 4], lr = 0.01", "[4, 4], suits.nodes.low = 1", "belongs to a recipe"),
        ("[4, 4], lr = 0.01", "[4, 4], lr = 0.5", "lr of search.usual lies outside"),
    ],
)
def test_a_bad_recipe_is_explained(old, new, message):
    with pytest.raises(HpcgnnError, match=message):
        launch_here(GRID.replace(old, new))


def test_a_large_graph_gets_fewer_trials_of_a_study_that_can_grow():
    def planned(dataset, **settings):
        sweep = api.plan("best", datasets=[dataset], settings=settings).sweep
        (spec,) = sweep.studies.values()
        return spec.search.trials, spec.study_id, any("trials=" in note for note in sweep.notes)

    assert planned("cora")[::2] == (24, False)
    trials, study_id, is_said = planned("amazon-computers")
    assert (trials, is_said) == (FEWEST_TRIALS, True)
    assert planned("amazon-computers", trials=50) == (50, study_id, False)


def test_the_report_says_how_many_trials_each_graph_had():
    other = TINY.replace("nodes=200", "nodes=300")
    launch_here(GRID)
    launch_here(GRID, datasets=[other], settings={"trials": 2})
    note = f"Tuned on validation with 3 trials ({TINY}); 2 trials ({other})."
    assert note in table(api.tables(), "main-table").notes


@pytest.mark.parametrize("features", [8, 200])
@pytest.mark.parametrize("homophily", [0.2, 0.9])
def test_best_begins_with_distinct_weights_and_a_model_without_edges(data, features, homophily):
    graph = generate(Recipe(nodes=400, features=features, homophily=homophily, density=0.05))
    data.add("mine", graph)
    (spec,) = api.plan("best", datasets=["mine"]).sweep.studies.values()
    first = first_trials(spec, task_of(graph))[:FEWEST_TRIALS]
    restarts = [trial.settings["restart"] for trial in first if trial.model != "trees"]
    assert len(first) == FEWEST_TRIALS and len(set(restarts)) == len(restarts)
    assert any(trial.model == "mlp" or trial.settings.get("hops") == 0 for trial in first)


@pytest.mark.slow
def test_scrambled_test_labels_change_nothing_in_best(data, small_graph):
    labels, test = small_graph.labels.copy(), random_split(small_graph, 0).test
    labels[test] = np.random.default_rng(0).integers(3, size=len(test))
    data.add("scrambled", replace(small_graph, labels=labels))
    clean, scrambled = (
        study_of(launch_here(BEST, datasets=[name], settings={"trials": 16, "epochs": 8}))
        for name in (TINY, "scrambled")
    )
    assert history(clean) == history(scrambled)
    ensembles = stored_runs().filter(model="ensemble")
    assert (ensembles["predictions"].n_unique(), ensembles["test_accuracy"].n_unique()) == (1, 2)
