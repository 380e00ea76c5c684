"""The last step of every import: the graph, and an account of it for the user to check."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from hpcgnn.data.given_splits import PART_NAMES
from hpcgnn.data.graph import UNLABELLED, FeatureMatrix, Graph
from hpcgnn.data.homophily import agreement
from hpcgnn.data.limits import FEWEST_LABELS, check_size
from hpcgnn.data.stand_in import STAND_IN_FEATURES
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import listed, quoted

if TYPE_CHECKING:
    import polars as pl

    from hpcgnn.data.encoder import GraphEncoder


class Imported(NamedTuple):
    graph: Graph
    notes: list[str]
    """What was understood, and what was changed or left out on the way in."""
    ids: pl.Series | None = None
    encoder: GraphEncoder | None = None


class EdgeList(NamedTuple):
    """The edges as they were given. The fields are arguments of `Graph.build`."""

    edge_index: np.ndarray
    directed: bool
    edge_weight: np.ndarray | None = None
    edge_type: np.ndarray | None = None
    edge_type_names: Sequence[str] = ()

    def without_constants(self) -> Self:
        """A weight or a type that all edges share says nothing. Gephi writes such weights."""
        edges = self
        if self.edge_weight is not None:
            weights = self.edge_weight[self.edge_index[0] != self.edge_index[1]]
            if (weights == weights[:1]).all():
                edges = edges._replace(edge_weight=None)
        if len(self.edge_type_names) < 2:
            edges = edges._replace(edge_type=None, edge_type_names=())
        return edges


def assemble(
    edges: EdgeList,
    *,
    features: FeatureMatrix,
    has_stand_ins: bool,
    labels: np.ndarray,
    class_names: Sequence[str],
    given_splits: np.ndarray | None,
) -> Imported:
    graph = Graph.build(
        **edges._asdict(),
        features=features,
        labels=labels,
        class_names=class_names,
        given_splits=given_splits,
    )
    notes = [
        *_describe_labels(graph),
        _describe_edges(graph, edges),
        *_describe_edge_values(graph),
        _describe_homophily(graph),
        _describe_features(graph.features.shape[1], has_stand_ins),
    ]
    return Imported(graph, notes)


def check_classes(names: Sequence[object], sizes: np.ndarray) -> None:
    labelled, shown = sizes.sum(), listed([quoted(name) for name in names[:3]])
    if 2 * (alone := (sizes == 1).sum()) > labelled >= FEWEST_LABELS:
        raise HpcgnnError(
            f"{alone:,} of the {labelled:,} labels, such as {shown}, occur only once, so they are "
            "names or quantities and not classes. Name the classes with --label, or put "
            "quantities into bins."
        )
    check_size(classes=len(names))
    if len(names) < 2 or labelled < FEWEST_LABELS:
        raise HpcgnnError(
            f"It takes at least {FEWEST_LABELS} labelled nodes in 2 classes, and there are "
            f"{labelled} in {len(names)}: {shown or 'none'}."
        )


def _with_sizes(names: Sequence[str], codes: np.ndarray) -> str:
    sizes = np.bincount(codes, minlength=len(names))
    shown = [f"{quoted(name)} {size:,}" for name, size in zip(names, sizes, strict=True)]
    return f"{len(names):,}, of sizes {listed(shown)}"


def _describe_labels(graph: Graph) -> list[str]:
    is_labelled = graph.labels != UNLABELLED
    notes = [
        f"Nodes: {len(graph.labels):,}, of which {is_labelled.sum():,} have a label "
        f"and {(~is_labelled).sum():,} are to predict.",
        f"Classes: {_with_sizes(graph.class_names, graph.labels[is_labelled])}.",
    ]
    if count := len(graph.given_splits):
        codes = graph.given_splits[0, is_labelled]
        parts = [f"{(codes == code).sum():,} {part}" for code, part in PART_NAMES.items()]
        which = f"The first of {count} given splits" if count > 1 else "Given split"
        notes.append(f"{which}: {', '.join(parts)}. Launches use it by default.")
    return notes


def _describe_edges(graph: Graph, edges: EdgeList) -> str:
    adjacency, (sources, targets), directed = graph.adjacency, edges.edge_index, edges.directed
    kept = graph.edge_count if directed else graph.edge_count // 2
    is_loop = sources == targets
    zeros = 0 if edges.edge_weight is None else (~is_loop & (edges.edge_weight == 0)).sum()
    merged = len(sources) - is_loop.sum() - zeros - kept
    is_linked = np.diff(adjacency.indptr) > 0
    is_linked[adjacency.indices] = True
    return (
        f"Edges: {kept:,} {'directed' if directed else 'undirected'}, from {len(sources):,} given. "
        f"{'Repeats' if directed else 'Repeats and reverses'} merged: {merged:,}. "
        f"Self-loops dropped: {is_loop.sum():,}. "
        + (f"Dropped for a weight of 0: {zeros:,}. " if zeros else "")
        + f"Nodes without an edge: {(~is_linked).sum():,}."
    )


def _describe_edge_values(graph: Graph) -> list[str]:
    notes = []
    if graph.edge_weight is not None and len(weights := graph.edge_weight):
        notes.append(f"Edge weights: from {weights.min():g} to {weights.max():g}.")
    if graph.edge_type is not None:
        types = graph.edge_type if graph.is_directed else np.sort(graph.edge_type)[::2]
        notes.append(f"Edge types: {_with_sizes(graph.edge_type_names, types)}.")
    return notes


def _describe_homophily(graph: Graph) -> str:
    found = agreement(graph.adjacency, graph.labels, graph.labels)
    if not found.edges:
        return "Homophily: unknown, as no edge joins two labelled nodes."
    return (
        f"Homophily: {found.share:.1%} of the edges between labelled nodes stay within a class, "
        f"against {found.chance:.1%} by chance."
    )


def _describe_features(width: int, has_stand_ins: bool) -> str:
    if not has_stand_ins:
        return f"Features: {width:,}."
    if width == STAND_IN_FEATURES:
        return f"Features: none given, so {width} stand-ins were made from the edges."
    return (
        f"Features: {width:,}. The text is short, so {STAND_IN_FEATURES} of them are stand-ins "
        "made from the edges."
    )
