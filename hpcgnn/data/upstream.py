"""Readers of the built-in datasets' formats. They take only files whose ids have been checked."""

import io
import json
import pickle
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import Graph, split_codes
from hpcgnn.data.named_arrays import NamedArrays

_PLANETOID_VALIDATION_NODES = 500


def read_planetoid(files: dict[str, bytes]) -> Graph:
    parts = {name.split(".", 2)[2]: content for name, content in files.items()}
    test_nodes = np.array(parts["test.index"].split(), dtype=np.int64)
    y, allx, ally, tx, ty, neighbours = (
        _unpickle(parts[part]) for part in ("y", "allx", "ally", "tx", "ty", "graph")
    )
    # CiteSeer has nodes in neither part. As in PyG, they get no features and class 0.
    nodes = test_nodes.max() + 1
    places = np.concatenate([np.arange(len(ally)), test_nodes])
    stacked = sp.vstack([allx, tx]).tocoo()
    labels = np.zeros(nodes, np.int64)
    labels[places] = np.concatenate([ally, ty]).argmax(axis=1)
    node = np.arange(nodes)
    return Graph.build(
        edge_index=_edge_index(neighbours.items()),
        features=sp.csr_array(
            (stacked.data, (places[stacked.row], stacked.col)), shape=(nodes, allx.shape[1])
        ),
        labels=labels,
        given_splits=split_codes(
            node < len(y), node < len(y) + _PLANETOID_VALIDATION_NODES, np.isin(node, test_nodes)
        ),
    )


def read_benchmark_npz(files: dict[str, bytes]) -> Graph:
    """As in PyG, every positive feature becomes 1."""
    (content,) = files.values()
    with np.load(io.BytesIO(content)) as file:
        arrays, labels = NamedArrays(file), file["labels"]
        features = arrays.take_csr("attr")
        features.data[features.data > 0] = 1
        return Graph.build(
            edge_index=np.stack(arrays.take_csr("adj").tocoo().coords),
            features=features,
            labels=labels,
            class_names=arrays.take_names("class_names", np.arange(labels.max() + 1)),
        )


def read_wikics(files: dict[str, bytes]) -> Graph:
    (content,) = files.values()
    data = json.loads(content)
    masks = (np.array(data[key], bool) for key in ("train_masks", "val_masks", "test_mask"))
    return Graph.build(
        edge_index=_edge_index(enumerate(data["links"])),
        features=np.array(data["features"], np.float32),
        labels=np.array(data["labels"]),
        given_splits=split_codes(*masks),
    )


def read_heterophilous(files: dict[str, bytes]) -> Graph:
    (content,) = files.values()
    with np.load(io.BytesIO(content)) as arrays:
        return Graph.build(
            edge_index=arrays["edges"].T,
            features=arrays["node_features"],
            labels=arrays["node_labels"],
            given_splits=split_codes(
                *(arrays[f"{part}_masks"] for part in ("train", "val", "test"))
            ),
        )


READERS: dict[str, Callable[[dict[str, bytes]], Graph]] = {
    "planetoid": read_planetoid,
    "npz": read_benchmark_npz,
    "wikics": read_wikics,
    "heterophilous": read_heterophilous,
}


def _edge_index(neighbours: Iterable[tuple[int, list[int]]]) -> np.ndarray:
    return np.array([(node, other) for node, others in neighbours for other in others]).T


def _unpickle(content: bytes) -> Any:
    # The files were written by Python 2, under module names that numpy and scipy now deprecate.
    with warnings.catch_warnings(action="ignore"):
        return pickle.loads(content, encoding="latin1")
