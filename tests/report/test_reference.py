"""The store that ships in results/reference."""

import shutil
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.store.plans import write_plan

REFERENCE = Path(__file__).parents[2] / "results" / "reference"


def test_its_tables_are_those_that_its_runs_give():
    shutil.copytree(REFERENCE, "results", ignore=shutil.ignore_patterns("report", "tmp"))
    assert api.status().damaged == []
    made = api.report(figures=False).folder / "tables.md"
    assert made.read_text() == (REFERENCE / "report" / "tables.md").read_text()


@pytest.mark.parametrize(
    ("grid", "options"),
    [
        ("citation", {}),
        ("noise", {}),
        ("widths", {}),
        ("best", {"datasets": ["cora", "citeseer"], "seeds": range(5)}),
    ],
)
def test_its_launches_find_their_runs_pictures_and_plans(grid, options):
    planned = api.plan(REFERENCE / f"{grid}.toml", out=REFERENCE, **options)
    assert planned.is_complete and not planned.to_picture
    write_plan(api.plan(REFERENCE / f"{grid}.toml", **options).store, planned.sweep.plan)
    (written,) = Path("results/plans").iterdir()
    assert (REFERENCE / "plans" / written.name).exists()
