"""Cora as a user's two CSV files: blanked labels predicted, and flipped ones found."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.cases import Case
from benchmarks.markdown import header, row
from benchmarks.usage import usage_of
from hpcgnn import api
from hpcgnn.data.graph import Graph, as_dense


def walk_throughs(draws: int = 5) -> None:
    graph = Case("cora", "gcn").graph()
    scores = ("Blanked labels right, %", "With `--refit`", "Disputed", "Precision, %", "Recall, %")
    header("Labels flipped", *scores, "Estimated noise, %")
    for share, draw in [(0, 0), *((0.1, draw) for draw in range(draws))]:
        with tempfile.TemporaryDirectory() as folder:
            row(f"{share:.0%}, draw {draw}", *_walk_through(graph, share, draw, Path(folder)))


def _walk_through(graph: Graph, flipped_share: float, draw: int, folder: Path) -> list[float | str]:
    rng, nodes, classes = np.random.default_rng(draw), len(graph.labels), len(graph.class_names)
    blank, labelled = np.split(rng.permutation(nodes), [nodes // 5])
    flipped = labelled[: round(flipped_share * len(labelled))]
    codes = graph.labels.copy()
    codes[flipped] = (codes[flipped] + rng.integers(1, classes, len(flipped))) % classes
    ids = pl.Series([f"paper-{number:05}" for number in rng.permutation(nodes)])
    names = pl.Series([f"topic {code}" for code in range(classes)])
    table = pl.DataFrame(as_dense(graph.features).astype(int))
    table = table.with_columns(id=ids, category=names.gather(codes).scatter(np.sort(blank), None))
    table.sample(fraction=1, shuffle=True, seed=0).write_csv(folder / "nodes.csv")
    source, target = map(ids.gather, graph.adjacency.tocoo().coords)
    edges = pl.DataFrame({"source": source, "target": target})
    edges.sample(fraction=1, shuffle=True, seed=0).write_csv(folder / "edges.csv")

    def hpcgnn(command: str) -> None:
        usage_of(*command.split(), env={"HPCGNN_DATA": "data"}, folder=folder)

    def accuracy(file: str) -> float:
        predicted = dict(pl.read_csv(folder / file).select("id", "prediction").iter_rows())
        return 100 * np.mean(
            [predicted[ids[n]] == names[int(graph.labels[n])] for n in blank.tolist()]
        )

    hpcgnn("data import shop nodes.csv --edges edges.csv --id id --label category")
    hpcgnn("launch --grid best --datasets shop")
    hpcgnn("predict --dataset shop --to plain.csv")
    hpcgnn("predict --dataset shop --to refit.csv --refit --disputed disputed.csv")
    disputed = set(pl.read_csv(folder / "disputed.csv")["id"])
    found = len(disputed & set(ids.gather(flipped)))
    rates = [100 * found / len(disputed), 100 * found / len(flipped)] if len(flipped) else "––"
    with patch.dict(os.environ, HPCGNN_DATA=str(folder / "data")):
        rate = api.Predictor("shop", out=folder / "results").noise_rate()
    noise = "unknown" if rate is None else 100 * rate
    return [accuracy("plain.csv"), accuracy("refit.csv"), str(len(disputed)), *rates, noise]
