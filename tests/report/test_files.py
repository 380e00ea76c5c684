import csv
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib import rc_context
from matplotlib.text import Text

from hpcgnn import api
from hpcgnn.cluster.events import Ended
from hpcgnn.report.figures import draw
from hpcgnn.report.figures.style import RC
from hpcgnn.store.artifacts import read_artifact
from tests.report.stores import STUDY, fill
from tests.support import TINY, launch_here, needs

NAMES = ["a_b & <i>%", "=1+1", r"[$\bad{x}$|#~^*]"]
GRID = """
models = ["gcn", "mlp", "one-layer"]
seeds = [0, 1]
settings = { hidden = [8], head_hidden = 8, epochs = 10, lr = 0.02 }
vary = { label_noise = [0, 0.3] }
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.sources = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.texts.add(data.strip())


def compile_latex(folder):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert log.returncode == 0, log.stdout[-2000:]
    assert "Overfull" not in log.stdout
    assert "too large" not in log.stdout
    return subprocess.check_output(["pdftotext", "-layout", folder / "tables.pdf", "-"], text=True)


@pytest.fixture
def awkward(data, small_graph):
    for scale, name in enumerate(NAMES, start=1):
        features = small_graph.features * np.float32(scale)
        data.add(name, replace(small_graph, features=features, class_names=("_a", *NAMES[:2])))
    launch_here(GRID, datasets=NAMES)


@pytest.mark.slow
def test_awkward_names_stay_text(awkward, monkeypatch):
    drawn, real_draw = {}, draw.draw
    monkeypatch.setattr(draw, "draw", lambda plan: drawn.setdefault(plan.name, real_draw(plan)))
    report = api.report()
    page = Page((report.folder / "index.html").read_text())
    markdown = Page(MarkdownIt().enable("table").render((report.folder / "tables.md").read_text()))
    for parsed in (page, markdown):
        assert set(NAMES) <= parsed.texts
        assert not parsed.tags & {"i", "em", "script", "link"}
    assert len(page.sources) == len(drawn) == 5
    assert all(source.startswith("data:image/png") for source in page.sources)

    (sheet,) = report.folder.glob("*/table1-accuracy.csv")
    shown = {row["dataset"] for row in csv.DictReader(sheet.read_text().splitlines())}
    assert shown == {NAMES[0], "'=1+1", NAMES[2]}

    for name, figure in drawn.items():
        texts = [text for text in figure.findobj(Text) if text.get_text()]
        words = " ".join(text.get_text() for text in texts)
        assert all(name in words for name in NAMES)
        assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())
        assert ("_a" in words) == (name in ("tsne", "confusion-matrix", "precision-recall"))
        with rc_context(RC):
            figure.draw_without_rendering()
            inked = figure.get_tightbbox()
        assert min(inked.x0, inked.y0) >= 0, name
        assert inked.x1 <= figure.get_figwidth() and inked.y1 <= figure.get_figheight(), name


@needs("pdflatex", "pdftotext")
@pytest.mark.slow
def test_the_latex_compiles_with_awkward_names_and_large_tables(awkward):
    fill(STUDY, skip=lambda spec: spec.seed == 3 and spec.model == "gat")
    fill(STUDY + "\n[vary]\nlr = [1, 2, 3, 4]", seeds=[0], settings={"epochs": 9})
    fill('names.cora = "书 Möbel Łódź"' + STUDY, seeds=[0], name="named")
    report = api.report(figures=False)
    text = compile_latex(report.folder)
    for name in ("=1+1", "b & <i>%", "bad{x}$|#", "Continued.", "[4E66]"):
        assert name in text
    assert r"\fontseries{b}" in (report.folder / "grid/table1-accuracy.tex").read_text()


@pytest.mark.slow
def test_nothing_is_redone_until_it_changes_and_only_our_own_files_are_removed():
    def steps(**options):
        said = []
        api.report(on_event=lambda notice: said.append(notice.text), **options)
        return said

    launch_here(GRID, datasets=[TINY], models=["gcn"])
    assert sum("t-SNE" in step for step in steps()) == 1
    assert steps() == []
    launch_here(GRID, datasets=[TINY], models=["gcn"], seeds=[2])
    again = steps()
    assert "Drawing label-noise" in again
    assert not any("sne" in step.lower() for step in again)

    (figure,) = Path("results/report").glob("*/label-noise.pdf")
    figure.with_name("mine.pdf").touch()
    assert steps(figures=False) == []
    assert [path.name for path in figure.parent.glob("*.pdf")] == ["mine.pdf"]
    assert steps() == []


@pytest.mark.slow
def test_a_launch_keeps_real_embeddings_and_makes_lost_ones_again(small_graph):
    options = {"datasets": [TINY], "settings": {"epochs": 60, "hidden": [64]}}
    ended = launch_here(GRID, **options)
    assert len(list(Path("results/artifacts").iterdir())) == 3
    (gcn,) = (key for key in ended.sweep.pictured if ended.sweep.runs[key].model == "gcn")
    sample = read_artifact(ended.store, gcn, "embeddings")
    points, labels = sample["embeddings"].astype(float), sample["labels"]
    assert points.shape == (200, 50)
    assert np.array_equal(labels, small_graph.labels[sample["nodes"]])
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(200)
    assert np.mean(labels[distances.argmin(axis=1)] == labels) > 0.7

    for path in Path("results/artifacts").iterdir():
        path.write_bytes(path.read_bytes()[:999])
    assert sum("no t-SNE" in note for note in api.report().missing_pictures) == 1
    for expected in (1, 0):
        events = []
        launch_here(GRID, on_event=events.append, **options)
        assert sum(isinstance(event, Ended) for event in events) == expected
    assert not api.report().missing_pictures
