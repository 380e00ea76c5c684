from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.cluster.events import Ended, Progress
from hpcgnn.errors import HpcgnnError
from tests.support import TINY, launch_here, stored_runs

GRID = f"""
datasets = ["{TINY}"]
models = ["gcn"]
seeds = [0, 1, 2]
settings = {{ trials = 3, epochs = 5, hidden = [8], head = "none", threads = 1 }}
[search]
tune_on_seed = 0
prune = false
space.lr = {{ low = 0.001, high = 0.1, log = true }}
"""


def planned(text, **options):
    Path("grid.toml").write_text(text)
    return api.plan("grid.toml", **options)


def test_the_choice_of_one_study_is_trained_with_every_seed():
    events = []
    ended = launch_here(GRID, events.append)
    runs = stored_runs()
    trials, repeats = runs.filter(seed=0), runs.filter(runs["seed"] > 0)
    chosen = trials.filter(lr=repeats["lr"].unique().item())
    assert (len(trials), repeats["seed"].to_list()) == (3, [1, 2]) and ended.is_complete
    assert chosen["val_accuracy"].item() == trials["val_accuracy"].max()
    assert [event[:2] for event in events if isinstance(event, Progress)][-1] == (5, 5)
    (cell,) = ended.sweep.plan.searches
    stands_for = [ended.contents.choice(cell, seed) for seed in cell.seeds]
    assert stands_for == [*chosen["run_id"], *repeats["run_id"]]

    events.clear()
    assert launch_here(GRID, events.append, seeds=range(4)).tally.done == 4
    assert [e.run for e in events if isinstance(e, Ended)] == [f"{TINY} gcn seed 3"]


def test_the_tuning_seed_need_not_be_reported():
    ended = launch_here(GRID, seeds=[5])
    assert [run.seed for run in ended.runs.values()] == [5] and ended.is_complete


def test_a_plan_knows_when_a_choice_is_carried_to_other_splits():
    (drawn,) = planned(GRID, datasets=["cora"]).sweep.plan.searches
    assert drawn.overlapping == [1, 2] and "tuned once, on the split of seed 0" in drawn.caveat
    (fixed,) = planned(GRID, datasets=["cora"], settings={"split": "given"}).sweep.plan.searches
    assert fixed.caveat is None
    (ten,) = planned(GRID, datasets=["minesweeper"], seeds=[0, 1, 10]).sweep.plan.searches
    assert ten.overlapping == [1]


def test_an_ensemble_cannot_be_carried():
    with pytest.raises(HpcgnnError, match="not an ensemble"):
        planned(GRID + "ensemble = 2")
