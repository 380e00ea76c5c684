"""The store that ships in results/reference."""

from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.store.plans import write_plan
from tests.report.stores import table

REFERENCE = Path(__file__).parents[2] / "results" / "reference"


@pytest.fixture(scope="module")
def report():
    return api.tables(REFERENCE)


def test_it_opens_with_the_best_of_the_whole_store(report):
    answers = {row[0]: row[1:3] for row in table(report, "answers").rows}
    assert answers["Amazon Computers"] == ["93.2% accuracy", "ensemble"]
    assert len(answers) == 6 and not report.notes


def test_its_sections_are_its_grids_and_only_the_papers_have_numbers(report):
    numbered = {
        part.section.folder: any(found.title.startswith("Table") for found in part.tables)
        for part in report.parts
    }
    papers = dict.fromkeys(["full", "citation", "noise", "larger"], True)
    assert numbered == papers | {"best": False, "widths": False}


def test_the_manual_quotes_its_scores(report):
    manual = (REFERENCE.parents[1] / "docs" / "results.md").read_text().replace("*", "")
    for part in report.parts[:2]:
        for _, *cells in part.tables[0].rows:
            for text in cells:
                assert text.split()[0].replace("±", " ± ") in manual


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
