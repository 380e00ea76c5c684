"""The time and memory that `data import` takes, on large generated tables."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import typer

from benchmarks.markdown import header, row


def with_text(folder: Path, nodes: int = 1_000_000) -> list[Path]:
    """CSV: text ids, 20 words of a Zipf law, a number, a category and 5 weighted edges a node."""
    random = np.random.default_rng(0)
    words = "w" + pl.Series(random.zipf(1.2, 20 * nodes) % 100_000).cast(pl.String)
    ids = "n" + pl.int_range(nodes, eager=True).cast(pl.String)
    table = {
        "id": ids,
        "review": words.reshape((nodes, 20)).arr.join(" "),
        "amount": random.lognormal(3, 1, nodes).round(2),
        "country": random.choice(list("ABCDEFG"), nodes),
        "label": pl.Series(random.integers(0, 5, nodes)).scatter(range(0, nodes, 10), None),
    }
    source, target = (ids.gather(end) for end in random.integers(0, nodes, (2, 5 * nodes)))
    edges = {"source": source, "target": target, "weight": random.integers(1, 9, len(source))}
    pl.DataFrame(table).write_csv(folder / "nodes.csv")
    pl.DataFrame(edges).write_csv(folder / "edges.csv")
    return [folder / "nodes.csv", folder / "edges.csv"]


def like_products(folder: Path, nodes: int = 2_400_000) -> list[Path]:
    """Parquet of the size of ogbn-products: 100 columns of floats, and 62 million edges."""
    random = np.random.default_rng(0)
    table = {f"x{place}": random.standard_normal(nodes, np.float32) for place in range(100)}
    table |= {"id": np.arange(nodes), "label": random.integers(0, 47, nodes)}
    pl.DataFrame(table).write_parquet(folder / "nodes.parquet")
    source, target = random.integers(0, nodes, (2, nodes * 155 // 6))
    pl.DataFrame({"source": source, "target": target}).write_parquet(folder / "edges.parquet")
    return [folder / "nodes.parquet", folder / "edges.parquet"]


def measure(nodes: Path, edges: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and the peak of resident memory in GB."""
    command = [sys.executable, "-m", "hpcgnn", "data", "import", "mine", nodes, "--edges", edges]
    env = os.environ | {"HPCGNN_DATA": str(nodes.parent / "data")}
    started = time.perf_counter()
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def main() -> None:
    header("Tables", "Seconds", "CPU seconds", "Peak memory, GB")
    for write in (with_text, like_products):
        with tempfile.TemporaryDirectory() as folder:
            row(write.__name__, *measure(*write(Path(folder))))


if __name__ == "__main__":
    typer.run(main)
