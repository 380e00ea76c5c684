"""A generated graph of ogbn-products' size through whole commands, and a tenth of it beside PyG."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.cases import Case
from benchmarks.markdown import header, row
from benchmarks.shares import SAGE
from benchmarks.timing import in_new_process, time_side
from benchmarks.tuned import variants
from benchmarks.usage import usage_of
from hpcgnn.data.cache import DataCache
from hpcgnn.data.graph import Graph
from hpcgnn.registry import WIDTH_CLASSES
from hpcgnn.train.settings import Settings, written

_NODES, _DEGREE, _EPOCHS = 2_449_029, 50.6, 2


@dataclass(frozen=True)
class _Products(Case):
    share: float = 1

    def graph(self) -> Graph:
        nodes = round(self.share * _NODES)
        name = f"generated:nodes={nodes}:degree={_DEGREE}:features=100:density=1:classes=47"
        data = DataCache.default()
        return data.load(data.find(name))

    def settings(self, **changes: Any) -> Settings:
        return Settings(**SAGE, **changes)


def products() -> None:
    """An import from Parquet, two epochs of `sage`, a search and predictions."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(in_new_process(write_tables, folder))
        tables = "nodes.parquet --edges=edges.parquet"
        settings = SAGE | {"epochs": _EPOCHS, "lr": 0.01}
        header("Command", "Seconds", "Peak GB")
        for command in (
            f"data import products {tables}",
            f"train --dataset=products --model=sage {' '.join(_options(settings))}",
            "launch --grid=best --datasets=products --models=sage --set=trials=1 --set=epochs=1 "
            "--set=hidden=[64,64] --set=residual_blocks=false --set=norm=none --out=best",
            "predict --dataset=products --out=best --to=predicted.parquet",
            "export-model --dataset=products --out=best --to=model.hpcgnn",
            f"apply model.hpcgnn {tables} --to=applied.parquet",
        ):
            words = command.split()
            seconds, _, peak = usage_of(*words, env={"HPCGNN_DATA": f"{name}/data"}, folder=folder)
            row(f"`{' '.join(words[: 2 if words[0] == 'data' else 1])}`", seconds, peak)


def beside_pyg(share: float, threads: int) -> None:
    """An epoch after the first, on a share of the graph."""
    case = _Products("", "sage", share=share)
    in_new_process(_cache, case)
    header("Side", "Seconds an epoch", "Peak GB")
    for side in (*variants("sage"), "ours"):
        timing = time_side(case, side, "auto", threads)
        cells = (timing.milliseconds / 1e3, timing.peak_gigabytes) if timing else ("–", "too much")
        row(side if side == "ours" else f"PyG, {side}", *cells)


def two_workers(epochs: int = 12, turns: int = 3) -> None:
    """`hpcgnn train` of `gcn` at class B on PubMed, with one thread a worker.

    Two separate runs at once show what the cores lose to each other without any exchange.
    The three take turns, so that a slow minute of the machine does not fall on one alone.
    """

    def seconds_an_epoch(workers: int) -> float:
        settings = WIDTH_CLASSES["B"] | {"workers": workers, "threads": 1, "epochs": epochs}
        with tempfile.TemporaryDirectory() as name:
            usage_of(
                "train", "--dataset=pubmed", "--model=gcn", *_options(settings), folder=Path(name)
            )
            return _stored_seconds(Path(name)) / epochs

    def two_apart() -> float:
        with ThreadPoolExecutor() as pool:
            return max(pool.map(seconds_an_epoch, (1, 1)))

    seconds = [(seconds_an_epoch(1), seconds_an_epoch(2), two_apart()) for _ in range(turns)]
    alone, divided, apart = np.array(seconds).T
    header("Workers", "ms an epoch", "Work a second, against one", "In each turn")
    for name, each, runs in (("1", alone, 1), ("2", divided, 1), ("2 separate runs", apart, 2)):
        gains = ", ".join(f"{gain:.2f}" for gain in runs * alone / each)
        row(name, 1e3 * each.mean(), f"{runs * alone.mean() / each.mean():.2f}", gains)


def write_tables(folder: Path) -> str:
    graph = _Products("", "sage").graph()
    nodes = pl.DataFrame(graph.features).with_columns(label=pl.Series(graph.labels))
    nodes.with_row_index("id").write_parquet(folder / "nodes.parquet")
    targets, sources = graph.adjacency.tocoo().coords
    is_first = sources < targets
    ends = {"source": sources[is_first], "target": targets[is_first]}
    pl.DataFrame(ends).cast(pl.Int64).write_parquet(folder / "edges.parquet")
    return f"{len(nodes):,} nodes and {np.count_nonzero(is_first):,} undirected edges."


def _cache(case: Case) -> None:
    case.graph()


def _options(settings: dict[str, Any]) -> list[str]:
    return [f"--set={name}={written(value)}" for name, value in settings.items()]


def _stored_seconds(folder: Path) -> float:
    return pl.read_parquet(folder / "results/runs/*.parquet")["train_seconds"].item()
