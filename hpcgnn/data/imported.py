"""The last step of every import: the graph, and an account of it for the user to check."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hpcgnn.data.graph import TEST, TRAIN, UNLABELLED, VAL, FeatureMatrix, Graph
from hpcgnn.data.limits import FEWEST_LABELS, check_size
from hpcgnn.data.stand_in import STAND_IN_FEATURES, stand_in_features
from hpcgnn.errors import HpcgnnError

if TYPE_CHECKING:
    import polars as pl

SPLIT_PARTS = {TRAIN: "train", VAL: "val", TEST: "test"}

_MOST_LISTED = 20
_LONGEST_QUOTE = 60


class Imported(NamedTuple):
    graph: Graph
    notes: list[str]
    """What was understood, and what was changed or left out on the way in."""
    ids: pl.Series | None = None


def assemble(
    *,
    edge_index: np.ndarray,
    features: FeatureMatrix | None,
    labels: np.ndarray,
    class_names: Sequence[str],
    given_splits: np.ndarray | None,
    directed: bool,
) -> Imported:
    graph = Graph.build(
        edge_index=edge_index,
        features=stand_in_features(edge_index, len(labels)) if features is None else features,
        labels=labels,
        class_names=class_names,
        given_splits=given_splits,
        directed=directed,
    )
    notes = [
        *_describe_labels(graph),
        _describe_edges(graph, edge_index, directed),
        _describe_homophily(graph),
        f"Features: {graph.features.shape[1]:,}."
        if features is not None
        else f"Features: none given, so {STAND_IN_FEATURES} stand-ins were made from the edges.",
    ]
    return Imported(graph, notes)


def check_classes(names: Sequence[object], *, labelled: int) -> None:
    check_size(classes=len(names))
    if len(names) < 2 or labelled < FEWEST_LABELS:
        raise HpcgnnError(
            f"It takes at least {FEWEST_LABELS} labelled nodes in 2 classes, and there are "
            f"{labelled} in {len(names)}: {listed([quoted(name) for name in names]) or 'none'}."
        )


def quoted(value: object) -> str:
    """A user's text for a message: short, and with control characters spelt out."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def listed(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def _describe_labels(graph: Graph) -> list[str]:
    is_labelled = graph.labels != UNLABELLED
    sizes = np.bincount(graph.labels[is_labelled])
    classes = [
        f"{quoted(name)} {size:,}" for name, size in zip(graph.class_names, sizes, strict=True)
    ]
    notes = [
        f"Nodes: {len(graph.labels):,}, of which {sizes.sum():,} have a label "
        f"and {(~is_labelled).sum():,} are to predict.",
        f"Classes: {len(classes):,}, of sizes {listed(classes)}.",
    ]
    if count := len(graph.given_splits):
        codes = graph.given_splits[0, is_labelled]
        parts = [f"{(codes == code).sum():,} {part}" for code, part in SPLIT_PARTS.items()]
        which = f"The first of {count} given splits" if count > 1 else "Given split"
        notes.append(f"{which}: {', '.join(parts)}. Launches use it by default.")
    return notes


def _describe_edges(graph: Graph, edge_index: np.ndarray, directed: bool) -> str:
    adjacency, given = graph.adjacency, edge_index.shape[1]
    kept = adjacency.nnz if directed else adjacency.nnz // 2
    loops = (edge_index[0] == edge_index[1]).sum()
    is_linked = np.diff(adjacency.indptr) > 0
    is_linked[adjacency.indices] = True
    return (
        f"Edges: {kept:,} {'directed' if directed else 'undirected'}, from {given:,} given. "
        f"{'Repeats' if directed else 'Repeats and reverses'} merged: {given - loops - kept:,}. "
        f"Self-loops dropped: {loops:,}. Nodes without an edge: {(~is_linked).sum():,}."
    )


def _describe_homophily(graph: Graph) -> str:
    labels = graph.labels.astype(np.int16)
    sources = labels[graph.adjacency.indices]
    targets = np.repeat(labels, np.diff(graph.adjacency.indptr))
    is_known = (sources != UNLABELLED) & (targets != UNLABELLED)
    if not is_known.any():
        return "Homophily: unknown, as no edge joins two labelled nodes."
    share = (sources == targets)[is_known].mean()
    return f"Homophily: {share:.1%} of the edges between labelled nodes stay within a class."
