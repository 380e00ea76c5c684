"""The labelled graph that every reader produces and training consumes."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.info import GraphSize

type FeatureMatrix = np.ndarray | sp.csr_array

UNLABELLED = -1
UNUSED, TRAIN, VAL, TEST = range(4)

# Part of the cache format and of fingerprints: equal content is always held in the same form.
_DENSEST_SPARSE_STORAGE = 0.25


@dataclass(frozen=True, kw_only=True, eq=False)
class Graph:
    adjacency: sp.csr_array
    """[nodes, nodes], 1 at (target, source) for each edge; no self-loops or duplicates."""
    features: FeatureMatrix
    """[nodes, features] in float32."""
    labels: np.ndarray
    """[nodes], an index into `class_names`, or `UNLABELLED`."""
    class_names: tuple[str, ...]
    given_splits: np.ndarray
    """[splits, nodes] of `UNUSED`, `TRAIN`, `VAL` or `TEST`; it may have no rows."""

    @classmethod
    def build(
        cls,
        *,
        edge_index: np.ndarray,
        features: FeatureMatrix,
        labels: np.ndarray,
        class_names: Sequence[str] | None = None,
        given_splits: np.ndarray | None = None,
        directed: bool = False,
    ) -> Self:
        """A graph from [2, edges] sources and targets, mirrored unless `directed`."""
        nodes = len(labels)
        if class_names is None:
            class_names = [str(label) for label in range(labels.max() + 1)]
        if given_splits is None:
            given_splits = np.zeros((0, nodes))
        return cls(
            adjacency=adjacency_matrix(edge_index, nodes, directed=directed),
            features=_stored_form(features),
            labels=labels.astype(np.int64),
            class_names=tuple(class_names),
            given_splits=given_splits.astype(np.int8),
        )

    @property
    def size(self) -> GraphSize:
        return GraphSize(
            nodes=len(self.labels),
            edges=self.adjacency.nnz,
            features=self.features.shape[1],
            nonzeros=count_nonzeros(self.features),
            classes=len(self.class_names),
            given_splits=len(self.given_splits),
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name, array in self.to_arrays().items():
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()[:16]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays, which can be saved without pickle."""
        arrays = {
            "edge_offsets": self.adjacency.indptr.astype(np.int32, copy=False),
            "edge_sources": self.adjacency.indices.astype(np.int32, copy=False),
            "labels": self.labels,
            "class_names": np.array(self.class_names),
            "given_splits": self.given_splits,
        }
        if isinstance(self.features, np.ndarray):
            return arrays | {"features": self.features}
        return arrays | {
            "feature_values": self.features.data,
            "feature_columns": self.features.indices.astype(np.int32, copy=False),
            "feature_offsets": self.features.indptr.astype(np.int32, copy=False),
            "feature_shape": np.array(self.features.shape, dtype=np.int64),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        labels, sources = arrays["labels"], arrays["edge_sources"]
        edges = (np.ones(len(sources), np.float32), sources, arrays["edge_offsets"])
        if "features" in arrays:
            features = arrays["features"]
        else:
            parts = tuple(arrays[f"feature_{part}"] for part in ("values", "columns", "offsets"))
            features = sp.csr_array(parts, shape=tuple(arrays["feature_shape"]))
        return cls(
            adjacency=sp.csr_array(edges, shape=(len(labels), len(labels))),
            features=features,
            labels=labels,
            class_names=tuple(arrays["class_names"].tolist()),
            given_splits=arrays["given_splits"],
        )


def adjacency_matrix(edge_index: np.ndarray, nodes: int, *, directed: bool) -> sp.csr_array:
    sources, targets = edge_index[:, edge_index[0] != edge_index[1]].astype(np.int32)
    matrix = sp.csr_array((np.ones(len(sources), bool), (targets, sources)), shape=(nodes, nodes))
    if not directed:
        matrix = matrix + matrix.T
    matrix.sum_duplicates()
    return matrix.astype(np.float32)


def split_codes(train: np.ndarray, val: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Masks of [nodes] or [splits, nodes] as `Graph.given_splits`."""
    return np.atleast_2d(np.select([train, val, test], [TRAIN, VAL, TEST], UNUSED))


def count_nonzeros(features: FeatureMatrix) -> int:
    return int(np.count_nonzero(features if isinstance(features, np.ndarray) else features.data))


def density(features: FeatureMatrix) -> float:
    return count_nonzeros(features) / (features.shape[0] * features.shape[1])


def as_dense(features: FeatureMatrix) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()


def _stored_form(features: FeatureMatrix) -> FeatureMatrix:
    features = features.astype(np.float32)
    if not isinstance(features, np.ndarray):
        features = sp.csr_array(features)
        features.sum_duplicates()
        features.eliminate_zeros()
    if density(features) > _DENSEST_SPARSE_STORAGE:
        return np.ascontiguousarray(as_dense(features))
    return sp.csr_array(features)
