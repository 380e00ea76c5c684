import json

import pytest

from hpcgnn import api
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.record import Plan
from tests.plan.test_grid import plan

GRID = """\
title = "A comparison"
caption = "Test accuracy."
datasets = ["cora"]
models = ["gcn", "Deep GCN"]
names = { cora = "Cora", gcn = "GCN" }
settings = { epochs = 7, hidden = [8] }

[define."Deep GCN"]
model = "gcn"
settings = { hidden = [8, 8, 8], dropout = 0.5 }
"""


def test_a_defined_model_is_the_run_that_its_settings_ask_for():
    sweep = plan(GRID + "[vary]\nlr = [0.1]\ndropout = [0, 0.2]")
    cells = [(cell.label, cell.unnamed_changes) for cell in sweep.plan.cells]
    assert cells == [
        ("GCN", {"lr": 0.1, "dropout": 0}),
        ("GCN", {"lr": 0.1, "dropout": 0.2}),
        ("Deep GCN", {"lr": 0.1}),
    ]
    spelt_out = {"epochs": 7, "hidden": [8, 8, 8], "dropout": 0.5, "lr": 0.1}
    plain = plan('datasets = ["cora"]\nmodels = ["gcn"]', settings=spelt_out)
    assert sweep.plan.cells[-1].run_ids == list(plain.runs)


def test_names_are_stored_and_a_plan_without_any_is_written_as_ever():
    named = plan(GRID + '[[experiments]]\nname = "Depth"\ncaption = "Deeper."').plan
    read = Plan.from_json(**json.loads(json.dumps(named.to_json())))
    assert (read.title, read.caption) == ("A comparison", "Test accuracy.")
    assert (read.names["cora"], read.captions) == ("Cora", {"Depth": "Deeper."})
    assert [cell.label for cell in read.cells] == ["GCN", "Deep GCN"]
    plain = plan('datasets = ["cora"]\nmodels = ["gcn"]').plan.to_json()
    assert plain.keys() == {"grid", "settings", "datasets", "cells", "searches", "launched"}
    assert not plain["cells"][0].keys() & {"label", "named", "defaults"}


def test_options_choose_a_defined_model_and_overrule_its_settings():
    (run,) = plan(GRID, models=["Deep GCN"], settings={"dropout": 0.1}).runs.values()
    assert (run.settings.hidden, run.settings.dropout) == ((8, 8, 8), 0.1)


def test_a_defined_model_adds_to_the_search_space_and_fixes_parts_of_it():
    own = GRID + "space.norm = ['none', 'layer']\n"
    sweep = plan(own + "[search.space]\nlr = [0.1, 0.2]\ndropout = [0, 0.2]")
    spaces = [sorted(study.search.space) for study in sweep.studies.values()]
    assert spaces == [["dropout", "lr"], ["lr", "norm"]]
    alone = plan(own, settings={"trials": 3}).plan
    assert [cell.label for cell in alone.cells] == ["GCN"]
    assert [(cell.label, cell.trials) for cell in alone.searches] == [("Deep GCN", 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[define.a]\nmodel = 'gcn'\nsettings.split = 'given'", "split poses the task"),
        ("[define.a]\nmodel = 'gcn'\nlr = 0.1", "write it as settings.lr"),
        ("[define.a]\nmodel = 'gcn'\nspace.lr = { low = 1 }", "lr needs high"),
        ("[search]\nacross_models = true\nspace.lr = [0.1]", "Deep GCN has settings of its own"),
        ("[search]\ntrials = 3", "nothing to try"),
    ],
)
def test_a_faulty_definition_is_refused(text, message):
    with pytest.raises(HpcgnnError, match=message):
        plan(GRID + text)


def test_a_misspelt_name_is_matched_with_the_defined_ones():
    with pytest.raises(HpcgnnError, match="Did you mean 'Deep GCN'"):
        plan(GRID, models=["deep gcn"])


def test_messages_tell_all_runs_of_a_grid_apart():
    names = {str(run) for run in api.plan("noise", datasets=["generated"]).sweep.runs.values()}
    assert len(names) == 350
    assert "generated gcn-robust label_noise=0.4 label_noise_kind=pair seed 2" in names
