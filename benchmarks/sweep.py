"""Whole sweeps: beside a script with Ray Tune and stock PyG, and how busy the cores are kept."""

import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.cases import Case
from benchmarks.usage import usage_of
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.starts import LocalCluster
from hpcgnn.cluster.supervisor import Send, run_with_ray
from hpcgnn.registry import ENCODERS

_DATASETS, _EPOCHS = ("amazon-photo", "cora", "citeseer"), 5
_CLASS_C = ["--set=hidden=[550,550,550]", "--set=head_hidden=700"]


def beside_a_script() -> None:
    options = [f"--datasets={','.join(_DATASETS)}", "--seeds=0", f"--set=epochs={_EPOCHS}"]
    with tempfile.TemporaryDirectory() as out:
        ours = usage_of("launch", "--grid=paper", *options, *_CLASS_C, "--out", out).seconds
    started = time.perf_counter()
    run_with_ray(LocalCluster(machine=Machine.detect()), _script, print)
    theirs = time.perf_counter() - started
    print(
        f"\n{len(_DATASETS) * len(ENCODERS)} runs of {_EPOCHS} epochs take {ours:.0f} s, and "
        f"{theirs:.0f} s with Ray Tune and stock PyG: {theirs / ours:.1f} times as long."
    )


def short_runs() -> None:
    options = ["--datasets=cora", "--models=gcn", "--seeds=0-199", "--set=epochs=50"]
    with tempfile.TemporaryDirectory() as out:
        wall = usage_of("launch", "--grid=paper", *options, "--out", out).seconds
        runs = pl.read_parquet(f"{out}/runs/*.parquet")
        status, report = usage_of("status", out).seconds, usage_of("report", out).seconds
    busy = (runs["train_seconds"] * runs["threads"]).sum() / (wall * Machine.detect().cpus)
    print(
        f"\n{len(runs)} runs of {runs['train_seconds'].mean():.1f} s take {wall:.0f} s, "
        f"of which the cores train for {busy:.0%}. "
        f"Their `status` takes {status:.1f} s and `report` {report:.1f} s."
    )


def _script(send: Send, stop: threading.Event) -> None:
    """What a user would write, on a Ray that is started as hpcgnn starts its own."""
    from ray import tune

    space = {"dataset": tune.grid_search(_DATASETS), "model": tune.grid_search(ENCODERS)}
    results = tune.Tuner(
        _stock_trial,
        param_space=space,
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(Path.cwd()), verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]


def _stock_trial(config: dict[str, Any]) -> None:
    import torch
    from ray import tune

    from benchmarks.stock import StockTrainer

    case = Case(**config)
    trainer = StockTrainer(case.graph(), case.model, case.settings(), 0, torch.device("cpu"))
    for _ in range(_EPOCHS):
        tune.report(trainer.epoch())
