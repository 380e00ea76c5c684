"""A graph from arrays, under PyG's names or those of other well-known collections."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.given_splits import codes_by_time, codes_from_masks, completed, part_named
from hpcgnn.data.graph import UNLABELLED, FeatureMatrix
from hpcgnn.data.imported import EdgeList, Imported, assemble, check_classes
from hpcgnn.data.limits import check_size
from hpcgnn.data.named_arrays import NamedArrays, float32
from hpcgnn.data.stand_in import random_coordinates, stand_in_features
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import listed, quoted

if TYPE_CHECKING:
    import polars as pl

LABELS = ("labels", "y", "node_labels", "node_label", "label", "Y")
FEATURES = ("x", "attr_matrix", "node_features", "node_feat", "features", "feat", "feats", "X")
EDGES = ("edge_index", "edges", "edge_list")

_WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
_TYPES = ("edge_type", "edge_types")
_IDS = ("node_names", "node_ids", "node_id", "ids", "id", "names")
_LARGEST_LABEL = np.float64(2**53)


class ArrayOptions(NamedTuple):
    """The options of `hpcgnn data import` that apply to arrays, which they name."""

    directed: bool | None = None
    weight: str | None = None
    edge_type: str | None = None
    time: str | None = None
    ignore: Sequence[str] = ()


def read_arrays(given: Mapping[str, np.ndarray], options: ArrayOptions) -> Imported:
    arrays = NamedArrays(given)
    for name in dict.fromkeys(options.ignore):
        if arrays.find(name) is None:
            raise HpcgnnError(f"It has no array {quoted(name)}, which --ignore names.")
        arrays.unused.remove(name)
    labels, class_names = _labels(arrays)
    nodes = len(labels)
    edges = _edges(arrays, nodes, options)
    splits = _given_splits(arrays, labels, options.time)
    notes = [] if splits is None else completed(splits, labels, "Its split")
    ids = _ids(arrays, nodes)
    features = _features(arrays, nodes)
    if has_stand_ins := features is None:
        features = stand_in_features(edges.edge_index, random_coordinates(nodes))[0]
    graph, summary, *_ = assemble(
        edges,
        features=features,
        has_stand_ins=has_stand_ins,
        labels=labels,
        class_names=class_names,
        given_splits=splits,
    )
    if left_out := [quoted(name) for name in (*arrays.unused, *options.ignore)]:
        notes.append(f"Arrays left out: {listed(left_out)}.")
    return Imported(graph, summary + notes, ids)


def _labels(arrays: NamedArrays) -> tuple[np.ndarray, list[str]]:
    raw = arrays.take(*LABELS, kinds="biufU")
    if raw.ndim == 2 and raw.shape[1] == 1:
        raw = raw[:, 0]
    if raw.ndim != 1:
        raise HpcgnnError(f"The labels have shape {raw.shape}; give one class for each node.")
    check_size(nodes=len(raw))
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
    classes, codes, sizes = np.unique(raw[known], return_inverse=True, return_counts=True)
    check_classes(classes.tolist(), sizes)
    labels = np.full(len(raw), UNLABELLED)
    labels[known] = codes
    return labels, arrays.take_names("class_names", classes)


def _edges(arrays: NamedArrays, nodes: int, options: ArrayOptions) -> EdgeList:
    weights, codes, type_names = None, None, []
    if arrays.find("adj_data"):
        adjacency = arrays.take_csr("adj").tocoo()
        if adjacency.shape != (nodes, nodes):
            raise HpcgnnError(f"adj_shape is {adjacency.shape}, but there are {nodes:,} labels.")
        adjacency.eliminate_zeros()
        edge_index = np.stack(adjacency.coords)
        weights = None if options.weight == "" else adjacency.data
    else:
        edge_index = _edge_index(arrays, nodes)
    count = edge_index.shape[1]
    if name := arrays.find(*_WEIGHTS) if options.weight is None else options.weight:
        weights = arrays.take_vector(name, count, "edges")
    if name := arrays.find(*_TYPES) if options.edge_type is None else options.edge_type:
        types = arrays.take_vector(name, count, "edges", kinds="biuU")
        values, codes = np.unique(types, return_inverse=True)
        type_names = arrays.take_names("edge_type_names", values)
    edges = EdgeList(edge_index, bool(options.directed), weights, codes, type_names)
    return edges.without_constants()


def _edge_index(arrays: NamedArrays, nodes: int) -> np.ndarray:
    edge_index = arrays.take(*EDGES, kinds="iuf")
    if edge_index.ndim != 2 or 2 not in edge_index.shape:
        raise HpcgnnError(f"edge_index has shape {edge_index.shape}, not (2, edges).")
    if len(edge_index) != 2:
        edge_index = edge_index.T
    check_size(edges=edge_index.shape[1])
    valid = (edge_index >= 0) & (edge_index < nodes)
    if edge_index.dtype.kind == "f":
        if nodes > 2 ** (np.finfo(edge_index.dtype).nmant + 1):
            raise HpcgnnError(
                f"The edges are in {edge_index.dtype}, which cannot hold the numbers of "
                f"{nodes:,} nodes. Save them again as integers."
            )
        valid &= edge_index == np.trunc(edge_index)
    if not valid.all():
        end, edge = np.argwhere(~valid)[0]
        raise HpcgnnError(
            f"Edge {edge} names node {edge_index[end, edge]}, but nodes are 0 to {nodes - 1}."
        )
    return edge_index.astype(np.int32, copy=False)


def _features(arrays: NamedArrays, nodes: int) -> FeatureMatrix | None:
    if arrays.find("attr_data"):
        features = arrays.take_csr("attr")
    elif arrays.find(*FEATURES):
        features = float32(arrays.take(*FEATURES))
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


def _refuse_misnamed_features(arrays: NamedArrays, nodes: int) -> None:
    for name in arrays.unused:
        if (array := arrays.peek(name)) is None or part_named(name):
            continue
        if (array.ndim == 2 and len(array) == nodes) or name.startswith(("attr_", "feat")):
            raise HpcgnnError(
                f"It has no array called x, but {name} may hold features. "
                "Call it x, or leave it out with --ignore for a graph without features."
            )


def _ids(arrays: NamedArrays, nodes: int) -> pl.Series | None:
    import polars as pl

    if (name := arrays.find(*_IDS)) is None or (array := arrays.peek(name)) is None:
        return None
    if array.shape != (nodes,) or array.dtype.kind not in "iuU" or len(np.unique(array)) < nodes:
        return None
    arrays.unused.remove(name)
    return pl.Series("id", array.astype(str))


def _given_splits(arrays: NamedArrays, labels: np.ndarray, time: str | None) -> np.ndarray | None:
    if time is not None:
        times = arrays.take_vector(time, len(labels), "nodes", kinds="iufM")
        if np.isnan(times[labels != UNLABELLED]).any():
            raise HpcgnnError(f"{time} lacks the time of a labelled node.")
        return codes_by_time(times, labels)
    names = [name for name in arrays.unused if part_named(name)]
    names = [name for name in names if "mask" in name] or names
    if not names:
        return None
    return codes_from_masks({name: _masks(arrays.take(name), name, len(labels)) for name in names})


def _masks(array: np.ndarray, name: str, nodes: int) -> np.ndarray:
    """[splits, nodes], from masks or from lists of nodes."""
    if array.ndim in (1, 2) and nodes in array.shape and np.isin(array, (0, 1)).all():
        return np.atleast_2d(array.T if len(array) == nodes else array).astype(bool)
    is_list = "mask" not in name and array.dtype.kind in "iu" and array.ndim in (1, 2)
    if not (is_list and ((array >= 0) & (array < nodes)).all()):
        raise HpcgnnError(
            f"{name} must be true or false for each of {nodes:,} nodes, or list their numbers."
        )
    lists = np.atleast_2d(array.T if array.shape[1:] == (1,) else array)
    masks = np.zeros((len(lists), nodes), bool)
    np.put_along_axis(masks, lists.astype(np.int64), True, axis=1)
    return masks
