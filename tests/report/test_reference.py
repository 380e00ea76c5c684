"""The store that ships in results/reference."""

import shutil
from pathlib import Path

from hpcgnn import api

REFERENCE = Path(__file__).parents[2] / "results" / "reference"


def test_its_tables_are_those_that_its_runs_give():
    shutil.copytree(REFERENCE, "results", ignore=shutil.ignore_patterns("report", "tmp"))
    assert api.status().damaged == []
    made = api.report(figures=False).folder / "tables.md"
    assert made.read_text() == (REFERENCE / "report" / "tables.md").read_text()


def test_an_ensemble_leads_its_study_s_choice_though_that_is_higher_on_validation():
    frames = api.tables(REFERENCE).frames
    scores = frames["table1-accuracy"].filter(dataset="cora")
    best, ensemble = (scores.filter(model=m)["val_accuracy_mean"][0] for m in ("best", "ensemble"))
    assert best > ensemble
    leaders = frames["best-models"].filter(dataset="cora")["model"].to_list()
    assert "ensemble" in leaders and "best" not in leaders
