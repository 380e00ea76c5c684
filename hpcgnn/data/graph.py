"""The labelled graph that every reader produces and training consumes."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.edges import merge_edges
from hpcgnn.data.info import GraphSize
from hpcgnn.data.rows import index_type
from hpcgnn.errors import HpcgnnError
from hpcgnn.steps import STEPS

type FeatureMatrix = np.ndarray | sp.csr_array

UNLABELLED = -1
UNUSED, TRAIN, VAL, TEST = range(4)

# Part of the cache format and of fingerprints: equal content is always held in the same form.
_DENSEST_SPARSE_STORAGE = 0.25
_EDGE_ARRAYS = ("edge_weight", "edge_type", "parallel_edges")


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
    edge_weight: np.ndarray | None = None
    """[edges] in float32 and in the order of `edge_index`. No weight is 0; some may be negative."""
    edge_type: np.ndarray | None = None
    """[edges] in the order of `edge_index`, each an index into `edge_type_names`."""
    edge_type_names: tuple[str, ...] = ()
    parallel_edges: np.ndarray | None = None
    """Where edges of several types join the same two nodes: how many each entry of `adjacency`
    stands for."""
    is_directed: bool = False
    """Whether the edges were taken as they were given, and not mirrored."""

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
        edge_weight: np.ndarray | None = None,
        edge_type: np.ndarray | None = None,
        edge_type_names: Sequence[str] | None = None,
    ) -> Self:
        """A graph from [2, edges] sources and targets, mirrored unless `directed`."""
        STEPS.info("sorting the edges")
        nodes = len(labels)
        if class_names is None:
            class_names = [str(label) for label in range(labels.max() + 1)]
        if given_splits is None:
            given_splits = np.zeros((0, nodes))
        if edge_type is None:
            edge_type_names = ()
        elif edge_type_names is None:
            edge_type_names = [str(code) for code in range(int(edge_type.max(initial=0)) + 1)]
        edges = merge_edges(
            edge_index,
            nodes,
            directed=directed,
            weights=edge_weight,
            types=edge_type,
            type_count=len(edge_type_names),
        )
        return cls(
            **edges._asdict(),
            edge_type_names=tuple(edge_type_names),
            is_directed=directed,
            features=_stored_form(features),
            labels=labels.astype(np.int64),
            class_names=tuple(class_names),
            given_splits=given_splits.astype(np.int8),
        )

    @property
    def edge_index(self) -> np.ndarray:
        """[2, edges] sources and targets in int64, sorted by target, source and type."""
        targets, sources = self.adjacency.tocoo().coords
        pairs = np.array([sources, targets], np.int64)
        return pairs if self.parallel_edges is None else pairs.repeat(self.parallel_edges, axis=1)

    @property
    def edge_count(self) -> int:
        """The length of `edge_index`."""
        return self.adjacency.nnz if self.edge_type is None else len(self.edge_type)

    def with_edges_like(self, *, is_weighted: bool, type_names: Sequence[str]) -> Self:
        """This graph for a model that was trained on another one, with or without edge values.

        Types are matched by name, and edges of any other type are left out.
        """
        if (is_weighted, tuple(type_names)) == (self.edge_weight is not None, self.edge_type_names):
            return self
        edge_index, weights, types = self.edge_index, self.edge_weight, None
        if weights is None:
            weights = np.ones(edge_index.shape[1], np.float32)
        if type_names:
            if self.edge_type is None:
                raise HpcgnnError("The model takes edges with types, and the graph's have none.")
            codes = {name: code for code, name in enumerate(type_names)}
            types = np.array([codes.get(name, -1) for name in self.edge_type_names])[self.edge_type]
            is_known = types >= 0
            edge_index, weights, types = edge_index[:, is_known], weights[is_known], types[is_known]
        edges = merge_edges(
            edge_index,
            len(self.labels),
            directed=True,
            weights=weights if is_weighted else None,
            types=types,
            type_count=len(type_names),
        )
        return replace(self, **edges._asdict(), edge_type_names=tuple(type_names))

    @property
    def size(self) -> GraphSize:
        return GraphSize(
            nodes=len(self.labels),
            edges=self.adjacency.nnz,
            features=self.features.shape[1],
            nonzeros=count_nonzeros(self.features),
            classes=len(self.class_names),
            given_splits=len(self.given_splits),
            edge_types=len(self.edge_type_names),
            is_weighted=self.edge_weight is not None,
            is_signed=self.edge_weight is not None and bool(self.edge_weight.min(initial=0) < 0),
            is_directed=self.is_directed,
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        # The edges themselves show their direction.
        for name, array in replace(self, is_directed=False).to_arrays().items():
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()[:16]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays, which can be saved without pickle."""
        # scipy wants a matrix's offsets and indices in one type, and would copy them otherwise.
        of_edges = index_type(self.adjacency.nnz)
        arrays = {
            "edge_offsets": self.adjacency.indptr.astype(of_edges, copy=False),
            "edge_sources": self.adjacency.indices.astype(of_edges, copy=False),
            "labels": self.labels,
            "class_names": np.array(self.class_names),
            "given_splits": self.given_splits,
        }
        for name in _EDGE_ARRAYS:
            if (array := getattr(self, name)) is not None:
                arrays[name] = array
        if self.edge_type_names:
            arrays["edge_type_names"] = np.array(self.edge_type_names)
        if self.is_directed:
            arrays["is_directed"] = np.array([True])
        if isinstance(self.features, np.ndarray):
            return arrays | {"features": self.features}
        of_values = index_type(self.features.nnz)
        return arrays | {
            "feature_values": self.features.data,
            "feature_columns": self.features.indices.astype(of_values, copy=False),
            "feature_offsets": self.features.indptr.astype(of_values, copy=False),
            "feature_shape": np.array(self.features.shape, dtype=np.int64),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        labels, sources = arrays["labels"], arrays["edge_sources"]
        # Beside mapped edges, the ones take no memory either.
        ones = np.broadcast_to(np.float32(1), len(sources))
        edges = (ones.copy() if sources.flags.writeable else ones, sources, arrays["edge_offsets"])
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
            **{name: arrays[name] for name in _EDGE_ARRAYS if name in arrays},
            edge_type_names=tuple(map(str, arrays.get("edge_type_names", ()))),
            is_directed="is_directed" in arrays,
        )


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
    features = features.astype(np.float32, copy=not isinstance(features, np.ndarray))
    if not isinstance(features, np.ndarray):
        features = sp.csr_array(features)
        features.sum_duplicates()
        features.eliminate_zeros()
    if density(features) > _DENSEST_SPARSE_STORAGE:
        return np.ascontiguousarray(as_dense(features))
    return sp.csr_array(features)
