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
