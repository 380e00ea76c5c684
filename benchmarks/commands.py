"""Whole commands, as a user waits for them, on a small and on a large input."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.markdown import header, row
from hpcgnn.data.generate import Recipe, generate

_SIZES = {"small": 3_000, "large": 1_000_000}
_BRIEF = ["--set=hidden=[64,64]", "--set=head=none", "--set=epochs=5", "--set=lr=0.01"]


def seconds_of(
    *arguments: str | Path, env: dict[str, str] | None = None, folder: Path | None = None
) -> float:
    command = [sys.executable, "-m", "hpcgnn", *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(
        command, env=os.environ | (env or {}), cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return time.perf_counter() - started


def commands() -> None:
    """Generated graphs with 16 features and 10 edges a node, and 5 epochs of a narrow GCN."""
    with tempfile.TemporaryDirectory() as folder:
        timed = [_on_graph(Path(folder, name), nodes) for name, nodes in _SIZES.items()]
        header("Seconds", *(f"{nodes:,} nodes" for nodes in _SIZES.values()))
        for command in timed[0]:
            row(command, *(seconds[command] for seconds in timed))
        dry_run = seconds_of("launch", "--grid=full", "--dry-run", "--out", Path(folder, "none"))
    print(
        f"\n`--help` takes {seconds_of('--help'):.2f} s, and `--dry-run` of `full` {dry_run:.1f} s."
    )


def _on_graph(folder: Path, nodes: int) -> dict[str, float]:
    folder.mkdir()
    graph = generate(Recipe(nodes=nodes, degree=20, features=16, density=1))
    ids = pl.Series(np.arange(nodes)).cast(pl.String).str.pad_start(8, "n")
    table = pl.DataFrame(graph.features).with_columns(id=ids, label=pl.Series(graph.labels))
    table.write_csv(folder / "nodes.csv")
    edges = np.stack(graph.adjacency.tocoo().coords)
    source, target = (ids.gather(end) for end in edges[:, edges[0] < edges[1]])
    pl.DataFrame({"source": source, "target": target}).write_csv(folder / "edges.csv")
    out, files = folder / "results", [folder / "nodes.csv", "--edges", folder / "edges.csv"]
    grid = ["--grid=paper", "--datasets=mine", "--models=gcn", "--seeds=1,2"]
    predict = ["predict", "--dataset=mine", "--out", out, "--to", folder / "p.csv"]
    steps: dict[str, list[str | Path]] = {
        "`data import`": ["data", "import", "mine", *files, "--id=id", "--label=label"],
        "`train`": ["train", "--dataset=mine", "--model=gcn", *_BRIEF, "--out", out],
        "`launch` of two runs": ["launch", *grid, *_BRIEF, "--out", out],
        "`launch` with nothing to do": ["launch", *grid, *_BRIEF, "--out", out],
        "`predict`, training again": predict,
        "`predict`, from the store": predict,
        "`status`": ["status", out],
        "`report`": ["report", out],
    }
    env = {"HPCGNN_DATA": str(folder / "data")}
    return {name: seconds_of(*arguments, env=env) for name, arguments in steps.items()}
