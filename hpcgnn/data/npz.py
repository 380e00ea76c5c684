"""Reading a user's npz file. Nothing in it is ever unpickled."""

import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import UNLABELLED, FeatureMatrix, split_codes
from hpcgnn.data.imported import Imported, assemble, check_classes
from hpcgnn.data.limits import check_size
from hpcgnn.errors import HpcgnnError

Arrays = Mapping[str, np.ndarray]

DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError)

_LARGEST_UNPACKED_BYTES = 32 << 30
_LARGEST_LABEL = np.float64(2**53)
_MASKS = ("train_mask", "val_mask", "test_mask")


def read_npz(path: Path, *, directed: bool) -> Imported:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED_BYTES:
                raise HpcgnnError(f"It unpacks to over {_LARGEST_UNPACKED_BYTES >> 30} GiB.")
        with np.load(path) as arrays:
            return read_arrays(arrays, directed=directed)
    except OSError as error:
        raise HpcgnnError(f"Cannot read {path}: {error.strerror or error}.") from error
    except DAMAGED_ARCHIVE as error:
        raise HpcgnnError(f"{path} is not a whole npz file: {error}.") from error
    except HpcgnnError as error:
        raise HpcgnnError(f"Cannot import {path}. {error}") from error


def read_arrays(arrays: Arrays, *, directed: bool) -> Imported:
    """Read the gnn-benchmark layout (`adj_*`, `attr_*`, `labels`) or PyG's names."""
    labels, names = _labels(arrays)
    return assemble(
        edge_index=_edge_index(arrays, len(labels)),
        features=_features(arrays, len(labels)),
        labels=labels,
        class_names=names,
        given_splits=_given_splits(arrays, labels),
        directed=directed,
    )


def read_csr(arrays: Arrays, prefix: str) -> sp.csr_array:
    data, indices, offsets, shape = (
        _array(arrays, f"{prefix}_{part}", kinds="biuf" if part == "data" else "iu")
        for part in ("data", "indices", "indptr", "shape")
    )
    try:
        matrix = sp.csr_array((_float32(data), indices, offsets), shape=tuple(shape))
        matrix.check_format(full_check=True)
    except (ValueError, TypeError) as error:
        raise HpcgnnError(f"The {prefix}_* arrays are not a CSR matrix: {error}.") from error
    return matrix


def class_names(arrays: Arrays, classes: np.ndarray) -> list[str]:
    """The file's names for these label values if it has them as plain text, or else the values."""
    with suppress(HpcgnnError, IndexError):
        names = _array(arrays, "class_names", kinds="U")[classes]
        if names.ndim == 1 and len(set(names)) == len(classes):
            return names.tolist()
    return [str(value) for value in classes]


def _array(arrays: Arrays, *names: str, kinds: str = "biuf") -> np.ndarray:
    """The first of `names` that the file holds."""
    name = next((name for name in names if name in arrays), None)
    if name is None:
        held = ", ".join(arrays) or "nothing"
        raise HpcgnnError(f"It has no array called {' or '.join(names)}; it holds {held}.")
    try:
        array = np.asarray(arrays[name])
    except ValueError as error:
        raise HpcgnnError(f"{name} is not a plain array, and pickles are never read.") from error
    if array.dtype.kind not in kinds:
        raise HpcgnnError(f"{name} cannot be of type {array.dtype}.")
    return array


def _float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)


def _labels(arrays: Arrays) -> tuple[np.ndarray, list[str]]:
    raw = _array(arrays, "labels", "y", kinds="biufU")
    if raw.ndim == 2 and raw.shape[1] == 1:
        raw = raw[:, 0]
    if raw.ndim != 1:
        raise HpcgnnError(f"The labels have shape {raw.shape}; give one class for each node.")
    if raw.dtype.kind == "U":
        known = raw != ""
    else:
        known = (raw != UNLABELLED) & ~np.isnan(raw)
        is_odd = (raw >= _LARGEST_LABEL) | (raw < 0) | (raw != np.trunc(raw))
        if len(odd := np.flatnonzero(known & is_odd)):
            raise HpcgnnError(
                f"Node {odd[0]} has the label {raw[odd[0]]}. "
                "Numeric labels are whole numbers from 0 to 2^53, or -1 for none."
            )
        raw = np.where(known, raw, 0).astype(np.int64)
    classes, codes = np.unique(raw[known], return_inverse=True)
    check_size(nodes=len(raw))
    check_classes(classes.tolist(), labelled=len(codes))
    labels = np.full(len(raw), UNLABELLED)
    labels[known] = codes
    return labels, class_names(arrays, classes)


def _edge_index(arrays: Arrays, nodes: int) -> np.ndarray:
    if "adj_data" in arrays:
        adjacency = read_csr(arrays, "adj")
        if adjacency.shape != (nodes, nodes):
            raise HpcgnnError(f"adj_shape is {adjacency.shape}, but there are {nodes:,} labels.")
        edge_index = np.stack(adjacency.nonzero())
    else:
        edge_index = _array(arrays, "edge_index", "adj_data", kinds="iuf")
        if edge_index.ndim != 2 or 2 not in edge_index.shape:
            raise HpcgnnError(f"edge_index has shape {edge_index.shape}, not (2, edges).")
        if len(edge_index) != 2:
            edge_index = edge_index.T
    check_size(edges=edge_index.shape[1])
    valid = (edge_index >= 0) & (edge_index < nodes) & (edge_index == np.trunc(edge_index))
    if not valid.all():
        end, edge = np.argwhere(~valid)[0]
        raise HpcgnnError(
            f"Edge {edge} names node {edge_index[end, edge]}, but nodes are 0 to {nodes - 1}."
        )
    return edge_index


def _features(arrays: Arrays, nodes: int) -> FeatureMatrix | None:
    if "attr_data" in arrays:
        features = read_csr(arrays, "attr")
    elif "x" in arrays or "attr_matrix" in arrays:
        features = _float32(_array(arrays, "x", "attr_matrix"))
    else:
        _refuse_misnamed_features(arrays, nodes)
        return None
    if features.ndim != 2 or features.shape[0] != nodes or features.shape[1] == 0:
        raise HpcgnnError(f"The features have shape {features.shape}, not ({nodes}, features).")
    check_size(features=features.shape[1], values=features.size)
    if not np.isfinite(features if isinstance(features, np.ndarray) else features.data).all():
        entries = sp.coo_array(features)
        first = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise HpcgnnError(
            f"Feature {entries.col[first]} of node {entries.row[first]} is "
            f"{entries.data[first]} in float32. Features must be finite."
        )
    return features


def _refuse_misnamed_features(arrays: Arrays, nodes: int) -> None:
    for name in sorted(arrays.keys() - {"y", "labels", "edge_index", *_MASKS}):
        with suppress(ValueError):  # A pickle, which stays unread.
            shape = np.shape(arrays[name])
            if (len(shape) == 2 and shape[0] == nodes) or name.startswith(("attr_", "feat")):
                raise HpcgnnError(
                    f"It has no array called x, but {name} may hold features. "
                    "Call it x, or remove it for a graph without features."
                )


def _given_splits(arrays: Arrays, labels: np.ndarray) -> np.ndarray | None:
    if not any(name in arrays for name in _MASKS):
        return None
    masks = []
    for name in _MASKS:
        mask = _array(arrays, name)
        if mask.shape[:1] != labels.shape or mask.ndim > 2 or not np.isin(mask, (0, 1)).all():
            raise HpcgnnError(f"{name} must be true or false for each of {len(labels):,} nodes.")
        masks.append(np.atleast_2d(mask.T.astype(bool)))
        if not (masks[-1] & (labels != UNLABELLED)).any(axis=1).all():
            raise HpcgnnError(f"{name} holds no labelled node.")
    if len({len(mask) for mask in masks} - {1}) > 1:
        raise HpcgnnError(f"{', '.join(_MASKS)} hold different numbers of splits.")
    if len(shared := np.argwhere(np.sum(np.broadcast_arrays(*masks), axis=0) > 1)):
        raise HpcgnnError(f"Node {shared[0, 1]} is in more than one of {', '.join(_MASKS)}.")
    return split_codes(*masks)
