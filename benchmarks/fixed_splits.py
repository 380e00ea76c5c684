"""`python -m benchmarks.fixed_splits DATASET FILE` imports a built-in graph as DATASET-fixed.

FILE is an npz with the node numbers `train`, `valid` and `test`, which become its split.
"""

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import typer

from hpcgnn import api
from hpcgnn.data.cache import DataCache


def main(dataset: str, file: Path) -> None:
    data = DataCache.default()
    data.fetch(found := data.find(dataset))
    graph = data.load(found)
    arrays = {f"{part}_idx": nodes for part, nodes in np.load(file).items()}
    for name, matrix in (("adj", graph.adjacency), ("attr", sp.csr_array(graph.features))):
        parts = ("data", "indices", "indptr", "shape")
        arrays |= {f"{name}_{part}": np.asarray(getattr(matrix, part)) for part in parts}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "graph.npz"), labels=graph.labels, **arrays)
        print(api.import_dataset(f"{dataset}-fixed", path).name)


if __name__ == "__main__":
    typer.run(main)
