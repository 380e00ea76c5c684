"""The time and memory that `data import` takes, on large generated tables."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.markdown import header, row
from benchmarks.timing import in_new_process
from benchmarks.usage import usage_of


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


def million_nodes() -> None:
    header("Tables", "Seconds", "CPU seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as name:
        nodes, edges = in_new_process(with_text, Path(name))
        command = ("data", "import", "mine", nodes, "--edges", edges)
        row("A million nodes with text", *usage_of(*command, env={"HPCGNN_DATA": f"{name}/data"}))
