"""Stores with made-up scores, written through the real planning and schema."""

import zlib
from pathlib import Path

import numpy as np

from hpcgnn import api
from hpcgnn.store.plans import write_plan
from hpcgnn.store.schema import write_run
from hpcgnn.task.evaluation import Scores
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.result import Result

STUDY = """
datasets = ["cora", "citeseer"]
models = ["tag", "gcn", "gat"]
seeds = [0, 1, 2, 3]
[[experiments]]
name = "main"
[[experiments]]
name = "only GNN"
role = "ablation"
settings = { head = "none" }
[[experiments]]
name = "only MLP"
role = "ablation"
models = ["mlp"]
[[experiments]]
name = "noise"
vary = { feature_noise = [0, 0.2, 0.4] }
"""

TITLES = {"cora": "Cora", "citeseer": "CiteSeer"}
LEVEL = {"tag": 0.80, "gcn": 0.70, "gat": 0.69}
FRAGILITY = {"tag": 0.5, "gcn": 0.1, "gat": 0.3}


def made_up(spec, what="test"):
    jitter = np.random.default_rng(zlib.crc32(f"{what}{spec.run_id}".encode())).normal(0, 0.006)
    loss = FRAGILITY.get(spec.model, 0) * spec.settings.feature_noise
    return LEVEL.get(spec.model, 0.6) - loss - 0.05 * (spec.settings.head == "none") + jitter


def fill(grid_text, *, skip=lambda spec: False, score=made_up, name="grid", **options):
    """Plan a grid and store a made-up result for each run. Returns the stored runs."""
    Path(f"{name}.toml").write_text(grid_text)
    planned = api.plan(f"{name}.toml", **options)
    write_plan(planned.store, planned.sweep.plan)
    specs = [spec for spec in planned.sweep.runs.values() if not skip(spec)]
    for spec in specs:
        train, val, test = (
            Scores(
                dict.fromkeys(METRICS, score(spec, part)),
                macro_f1=score(spec, f"{part} f1"),
                macro_precision=0.5,
                macro_recall=0.25,
            )
            for part in ("train", "val", "test")
        )
        result = Result(
            objective=spec.settings.objective,
            val_baseline=0.3,
            test_baseline=0.3,
            train=train,
            val=val,
            test=test,
            last_test_accuracy=0.1,
            predictions=np.zeros(3, int),
            curves={"train_loss": [1.0]},
            artifacts={},
            best_epoch=1,
            epochs_run=1,
            train_seconds=1.0 + spec.seed,
            parameters=10,
            device="cpu",
            precision="fp32",
            threads=1,
        )
        write_run(planned.store, spec, result)
    return specs


def scores(specs, dataset, model, what="test", **settings):
    """By seed, for the runs that have these settings and otherwise no noise and a head."""
    wanted = {"head": "mlp", "feature_noise": 0} | settings
    return {
        spec.seed: made_up(spec, what)
        for spec in specs
        if (spec.dataset.name, spec.model) == (dataset, model)
        and all(getattr(spec.settings, name) == value for name, value in wanted.items())
    }


def table(report, name, section=0):
    tables = (*report.parts[section].tables, *report.answers.tables, *report.closer_look.tables)
    return next((found for found in tables if found.name == name), None)


def cell(found, *labels, column):
    labels = (TITLES.get(labels[0], labels[0]), *labels[1:])
    (row,) = (row for row in found.rows if tuple(row[: len(labels)]) == labels)
    return row[found.header.index(column)]
