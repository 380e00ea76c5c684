"""A large store and a long launch: what hpcgnn itself costs, apart from training."""

import os
import tempfile
import time
from contextlib import AbstractContextManager, chdir
from pathlib import Path
from unittest.mock import patch

import polars as pl

from benchmarks.markdown import header, row
from benchmarks.usage import usage_of
from hpcgnn import api
from hpcgnn.cluster.machine import Machine

_GRID = """
datasets = ["generated:nodes=200:features=60:classes=3:density=0.1"]
models = ["gcn"]
settings = {{ hidden = [8], head = "none", epochs = 1, threads = 1 }}
seeds = {seeds}
vary = {{ lr = {rates} }}
"""
_SEEDS = 20
_LAUNCH = ["launch", "--grid=grid.toml"]


def large_store(runs: int = 20_000) -> None:
    """The rows are copies of one trained run, each under another id of the grid."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), _own_datasets(folder):
        _write_grid(_SEEDS)
        usage_of(*_LAUNCH, "--seeds=0")
        (path,) = Path("results/runs").iterdir()
        _write_grid(runs)
        planned, template = api.plan("grid.toml"), path.read_bytes()
        for run_id in planned.sweep.runs:
            copy = template.replace(path.stem.encode(), run_id.encode())
            planned.store.run_path(run_id).write_bytes(copy)
        assert api.plan("grid.toml").is_complete
        commands = {
            "the first `launch`, which packs the runs": _LAUNCH,
            "`launch` with nothing to do": _LAUNCH,
            "`launch --dry-run`": [*_LAUNCH, "--dry-run"],
            "`status`": ["status"],
        }
        header(f"With {runs:,} runs stored", "CPU seconds", "seconds")
        for name, arguments in commands.items():
            seconds, cpu_seconds, _ = usage_of(*arguments)
            row(name, cpu_seconds, seconds)
        print(f"\nThe store then has {_files()} files and folders.")


def long_launch(runs: int = 2_000) -> None:
    """Runs of one epoch. A run's cost is the time of its core that is not spent on training."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), _own_datasets(folder):
        _write_grid(runs)
        started, seconds = time.time(), usage_of(*_LAUNCH).seconds
        rows = pl.read_parquet("results/runs/**/*.parquet").sort("finished_at")
        files = _files()
    rows = rows.with_columns(at=pl.col("finished_at").dt.epoch("us") / 1e6 - started)
    cores = Machine.detect().cpus
    header(f"A launch of {len(rows):,} runs", "ms a run", "ms of a core beside training")
    for number, quarter in enumerate(rows.iter_slices(len(rows) // 4), start=1):
        each = (quarter["at"][-1] - quarter["at"][0]) / (len(quarter) - 1)
        training = quarter["train_seconds"].sum() / len(quarter)
        row(f"quarter {number}", each * 1e3, (each * cores - training) * 1e3)
    print(
        f"\nIt takes {seconds:.0f} s on {cores} cores: {rows['at'][0]:.1f} s up to the first row, "
        f"and {seconds - rows['at'][-1]:.1f} s after the last. It leaves {files:,} files."
    )


def _own_datasets(folder: str) -> AbstractContextManager[object]:
    return patch.dict(os.environ, HPCGNN_DATA=f"{folder}/data")


def _write_grid(runs: int) -> None:
    rates = [(1 + number) / 1e5 for number in range(runs // _SEEDS)]
    Path("grid.toml").write_text(_GRID.format(seeds=list(range(_SEEDS)), rates=rates))


def _files() -> int:
    return sum(1 for _ in Path("results").rglob("*"))
