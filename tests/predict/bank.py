"""A generated graph of accounts, and the same graph with 20 later ones.

`python -m tests.predict.bank FOLDER` writes a fixture of the exported model's format.
"""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl

from hpcgnn import api
from tests.support import launch_here

_SEARCH = """
datasets = ["bank"]
models = ["trees", "sage"]
[settings]
trials = 2
epochs = 15
lr = 0.05
hidden = [4]
head = "linear"
shrinkage = 0.3
leaves = 4
precision = "fp32"
threads = 1
[search]
across_models = true
ensemble = 2
space.hops = [1]
first = [{ model = "trees" }, { model = "sage" }]
"""


def _tables():
    rng, ids = np.random.default_rng(0), pl.Series([f"a{number}" for number in range(220)])
    is_fraud = np.arange(220) % 7 == 0
    words = rng.choice(["rent", "gift", "book", "lunch", "fare", "shoes"], (220, 4))
    words[is_fraud & (rng.random(220) < 0.6), 0] = "urgent"
    nodes = {
        "id": ids,
        "amount": (rng.lognormal(3, 0.5, 220) * (1 + 2 * is_fraud)).round(2),
        "country": rng.choice(list("ABC"), 220),
        "memo": [" ".join(own) for own in words],
        "label": np.where(is_fraud, "fraud", "ok"),
        "split": np.resize(["train", "train", "val", "test"], 220),
    }
    sources, targets = rng.integers(220, size=(2, 400))
    edges = {
        "source": ids[sources],
        "target": ids[targets],
        "weight": (rng.exponential(1 + 3 * is_fraud[sources]) + 0.1).round(1),
        "type": rng.choice(["device", "payment"], 400),
    }
    return pl.DataFrame(nodes), pl.DataFrame(edges), np.maximum(sources, targets) < 200


NODES, EDGES, _IS_OLD = _tables()
OLD_NODES, OLD_EDGES = NODES.head(200), EDGES.filter(_IS_OLD)


def export_bank(to, **options):
    api.import_dataset("bank", OLD_NODES, edges=OLD_EDGES, directed=True)
    launch_here(_SEARCH)
    return api.export_model("bank", to=to, **options)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["HPCGNN_DATA"] = scratch
        model = export_bank("bank.hpcgnn")
        Path("bank.hpcgnn").copy_into(folder)
    NODES.write_csv(folder / "nodes.csv")
    EDGES.write_csv(folder / "edges.csv")
    model.apply(NODES, edges=EDGES, probabilities=True).write_csv(folder / "predictions.csv")
