"""Cora as a user's two CSV files: blanked labels predicted, and flipped ones found."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import typer

from benchmarks.cases import Case
from benchmarks.commands import seconds_of
from benchmarks.markdown import header, row
from hpcgnn.data.graph import Graph, as_dense


def main() -> None:
    graph = Case("cora", "gcn").graph()
    header(
        "Labels flipped",
        "Blanked labels right, %",
        "With `--refit`",
        "Disputed",
        "Precision, %",
        "Recall, %",
    )
    for share in (0, 0.1):
        with tempfile.TemporaryDirectory() as folder:
            row(f"{share:.0%}", *_walk_through(graph, share, Path(folder)))


def _walk_through(graph: Graph, flipped_share: float, folder: Path) -> list[float | str]:
    rng, nodes, classes = np.random.default_rng(0), len(graph.labels), len(graph.class_names)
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
        seconds_of(*command.split(), env={"HPCGNN_DATA": "data"}, folder=folder)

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
    return [accuracy("plain.csv"), accuracy("refit.csv"), str(len(disputed)), *rates]


if __name__ == "__main__":
    typer.run(main)
