"""The store that ships in results/reference."""

import re
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.store.plans import write_plan
from tests.report.stores import table

REFERENCE = Path(__file__).parents[2] / "results" / "reference"
TITLES = {
    "citation": {"cora": "Cora", "citeseer": "CiteSeer"},
    "larger": {"amazon-photo": "Photo", "amazon-computers": "Computers", "pubmed": "PubMed"},
    "widths": {"cora": "The choice: test accuracy"},
}


@pytest.fixture(scope="module")
def report():
    return api.tables(REFERENCE)


def test_it_opens_with_the_best_of_the_whole_store(report):
    answers = {row[0]: row[1:3] for row in table(report, "answers").rows}
    assert answers["Tolokers"] == ["87.4% ROC-AUC", "ensemble"]
    assert answers["Amazon Computers"][0] == "92.9% accuracy"
    assert len(answers) == 13 and not report.notes


def test_its_sections_are_its_grids_and_only_the_papers_have_numbers(report):
    numbered = {
        part.section.folder: any(found.title.startswith("Table") for found in part.tables)
        for part in report.parts
    }
    papers = dict.fromkeys(["full", "citation", "noise", "larger"], True)
    assert numbered == papers | {"best": False, "widths": False}


def test_the_manual_quotes_its_scores(report):
    manual = (REFERENCE.parents[1] / "docs" / "results.md").read_text().replace("*", "")
    for part in report.parts:
        for model, *cells in part.tables[0].rows if part.section.folder in ("full", "best") else ():
            # The last two graphs had six trials, and the manual gives their ensembles alone.
            for text in cells[:-2] if model == "best" else cells:
                assert text.replace("±", " ± ") in manual

    def row(name, *values):
        return f"| {name} | {' | '.join(values)} |"

    def of(name, section, column, **where):
        found = report.frames[name].filter(section=section, **where)
        return 100 * found[column].to_numpy()

    plain = re.sub(r" \(\d+\)\\?", "", manual)
    for section, titles in TITLES.items():
        for dataset, title in titles.items():
            means = of("main-table", section, "test_accuracy_mean", dataset=dataset)
            assert row(title, *(f"{mean:.1f}" for mean in means)) in plain
    for dataset, title in TITLES["citation"].items():
        gains = of("table2-gains", "citation", "difference_mean", dataset=dataset, over="head=none")
        shown = (f"{gain:+.1f}".replace("-", "−") for gain in gains)
        assert row(f"The head's gain on {title}", *shown) in plain
    for name, title in (("feature-noise", "Feature noise δ"), ("label-noise", "Label noise p")):
        clean = of(name, "noise", "test_accuracy_mean", level=0)
        for level in (0.1, 0.2, 0.3, 0.4):
            lost = clean - of(name, "noise", "test_accuracy_mean", level=level)
            shown = (f"{mean:.1f}" for mean in lost.reshape(2, -1).mean(axis=0))
            assert row(f"{title} = {level}", *shown) in manual


@pytest.mark.parametrize(
    ("grid", "options"),
    [
        (REFERENCE / "citation.toml", {}),
        (REFERENCE / "noise.toml", {}),
        (REFERENCE / "widths.toml", {}),
        ("best", {"datasets": ["cora", "citeseer"], "seeds": range(5)}),
    ],
)
def test_its_launches_find_their_runs_pictures_and_plans(grid, options):
    planned = api.plan(grid, out=REFERENCE, **options)
    assert planned.is_complete and not planned.to_picture
    write_plan(api.plan(grid, **options).store, planned.sweep.plan)
    (written,) = Path("results/plans").iterdir()
    assert (REFERENCE / "plans" / written.name).exists()
