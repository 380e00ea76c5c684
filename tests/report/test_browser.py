"""The page as Chromium lays it out, on a desktop and on a phone."""

import html
import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pytest

from hpcgnn import api
from tests.support import launch_here, needs

GRID = """
datasets = ["a shop with a rather long name"]
models = ["gcn", "mlp"]
seeds = [0, 1]
settings = { hidden = [8], head_hidden = 8, epochs = 10, lr = 0.02 }
vary = { label_noise = [0, 0.2, 0.4], label_noise_kind = ["uniform", "pair"] }
"""

# The page allows no script, so it is measured from a page that frames it.
FRAMES = """
<iframe src="results/report/index.html" width="1280" height="800"></iframe>
<iframe src="results/report/index.html" width="360" height="700"></iframe>
<pre></pre>
<script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, height}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const result = page.querySelector(".result");
    const isInSight = result.getBoundingClientRect().bottom < height;
    all("details").forEach(folded => folded.open = true);
    return {
      result: isInSight ? result.innerText : null,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      scales: all("img").map(image => image.width / image.naturalWidth),
      links: all("a").map(link => link.href),
      ids: all("[id]").map(element => element.id),
    };
  })
);
</script>
"""


def measured():
    Path("frames.html").write_text(FRAMES)
    command = [
        *("chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-quic"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *(f"--user-data-dir={Path('profile').resolve()}", "--dump-dom"),
        Path("frames.html").resolve().as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.+)</pre>", shown)[1]))


@needs("chromium")
@pytest.mark.slow
def test_the_answer_is_in_sight_and_nothing_runs_off_the_page(data, small_graph):
    labels = ((small_graph.labels == 0) & (np.arange(200) % 3 == 0)).astype(int)
    graph = replace(small_graph, labels=labels, class_names=("common", "rare_" * 12))
    data.add("a shop with a rather long name", graph)
    launch_here(GRID)
    report = api.report()
    figures = [figure.name for part in report.all_parts for figure in part.figures]
    assert figures == ["label-noise", "confusion-matrix", "precision-recall", "calibration", "tsne"]
    score = report.frames["answers"]["test_average_precision_mean"].item()
    wide, narrow = measured()
    for page in (wide, narrow):
        assert page["result"].startswith(f"{100 * score:.1f}% average precision")
        assert page["overflow"] == 0
        assert len(page["scales"]) == len(figures)
        assert all(scale is not None and 0.33 < scale < 0.51 for scale in page["scales"])
    for link in map(urlparse, wide["links"]):
        assert Path(unquote(link.path)).is_file()
        assert link.fragment in ("", *wide["ids"])
