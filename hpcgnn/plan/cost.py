"""Rough estimates of a run's work and memory, to order runs and to keep them from colliding."""

from itertools import pairwise
from math import log2
from typing import NamedTuple

from hpcgnn.data.info import GraphSize
from hpcgnn.nn.relations import most_relations
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import SPARSE_PENALTY, LayerCost, TreeCost, settings_in_use
from hpcgnn.train.settings import Settings

_MESSAGE_PENALTY = 100
_TREE_PENALTY = 100
_SECOND_PASS = 1.5
_EPOCH_OVERHEAD = 2e8
_BYTES_A_PARAMETER = 28
"""The weight, its gradient, Adam's two averages, the best epoch's copy, and casts."""
_BYTES_AN_EDGE = 100


class Cost(NamedTuple):
    work: float
    """Dense multiply-adds of all epochs, or their equal in time."""
    memory: int
    """Peak bytes beyond the idle process."""
    parameters: int
    input_memory: int
    """The part of `memory` that preparing the features takes."""
    undivided_memory: int
    """What each of several workers holds in full: the weights, and a halo at its largest."""

    def memory_of_each(self, workers: int) -> int:
        undivided = min(self.undivided_memory, self.memory)
        return undivided + (self.memory - undivided) // workers


def estimate(spec: RunSpec) -> Cost:
    cost = spec.record.cost(spec.settings)
    return _of_network(spec, cost) if isinstance(cost, LayerCost) else _of_trees(spec, cost)


def _of_trees(spec: RunSpec, trees: TreeCost) -> Cost:
    size, settings = spec.dataset.size, spec.settings
    relations = _relations(spec)
    columns = trees.columns(size.features, relations if relations > 1 or size.is_weighted else 0)
    a_round = 1 if size.classes == 2 else size.classes
    # Each level of a tree visits its nodes, and each leaf scans a histogram of each column.
    histograms = columns * trees.leaves * trees.BINS
    visits = size.nodes * columns * log2(trees.leaves) / 4 + histograms
    work = _TREE_PENALTY * a_round * settings.feature_fraction * visits + _EPOCH_OVERHEAD
    values = size.nodes * size.features if settings.feature_noise else size.nonzeros
    table = size.nodes * (columns + 3 * size.classes)
    components = trees.SPREAD * size.features
    memory = 32 * values + 16 * (table + components + histograms + size.edges)
    parameters = 2 * trees.leaves * a_round * likely_epochs(settings)
    return Cost(work * settings.epochs, memory, parameters, memory, memory)


def _of_network(spec: RunSpec, layer: LayerCost) -> Cost:
    size, settings = spec.dataset.size, spec.settings
    widths = spec.record.widths(settings, features=size.features, classes=size.classes)
    maps = [(*shape, layer.projections) for shape in pairwise(widths)]
    if layer.has_mlp:
        maps = [(inputs, out, 0 if inputs == out else count) for inputs, out, count in maps]
        maps += [(out, 2 * out, 2) for out in widths[1:]]
    relations = _relations(spec)
    maps = [(inputs, out, count * relations) for inputs, out, count in maps]
    edges = size.edges * (2 if relations > 1 and settings.direction == "both" else 1)
    if settings.linear_skip or settings.residual:
        maps = [(inputs, out, count + 1) for inputs, out, count in maps]
    if settings.head == "linear":
        maps += [(widths[-1], size.classes, 1)]
    head_hidden = settings_in_use(spec.model, settings).get("head_hidden", 0)
    if head_hidden:
        maps += [(widths[-1], head_hidden, 1), (head_hidden, size.classes, 1)]

    dense_values = size.nodes * size.features
    is_dense = (
        layer.has_messages or settings.feature_noise or settings.feature_scaling == "standard"
    )
    values = dense_values if is_dense else size.nonzeros
    parameters = sum(inputs * out * count for inputs, out, count in maps)
    first_outputs = maps[0][1] * maps[0][2]
    work = (
        2 * min(values * SPARSE_PENALTY, dense_values) * first_outputs
        + 3 * size.nodes * (parameters - size.features * first_outputs)
        + 2 * edges * sum(widths[1:]) * layer.propagations * SPARSE_PENALTY
        + _EPOCH_OVERHEAD
    )
    if layer.has_mlp or settings.norm == "batch" or settings.dropout:
        work *= _SECOND_PASS

    in_flight = 6 * max(*widths[1:], head_hidden, size.classes)
    between_layers = 3 * bool(settings.dropout) + (settings.norm != "none") + settings.residual
    # A filter that propagates first keeps each hop of its input, as the first and last may.
    hops = 3 * layer.propagations * max(widths[1:], default=0) if layer.keeps_hops else 0
    channels = (relations * layer.activations + between_layers) * sum(widths[1:]) + 3 * head_hidden
    channels += in_flight + relations * hops
    channel_bytes = size.nodes * (2 if settings.precision == "bf16" else 4)
    input_memory = min(48 * values, 12 * dense_values)
    memory = (
        channels * channel_bytes
        + input_memory
        + parameters * _BYTES_A_PARAMETER
        + edges * (_BYTES_AN_EDGE + layer.bytes_an_edge * len(widths))
    )
    if layer.has_messages:
        # A PyG layer puts a message on every edge, and may do so before it projects.
        messages = size.edges * (3 * sum(widths[1:]) + 2 * max(widths))
        work, memory = _SECOND_PASS * (work + _MESSAGE_PENALTY * messages), memory + 4 * messages
    undivided = parameters * _BYTES_A_PARAMETER + 2 * max(widths[1:], default=0) * channel_bytes
    return Cost(work * settings.epochs, int(memory), parameters, input_memory, undivided)


def _relations(spec: RunSpec) -> int:
    """At most. A model that treats them apart has a layer, or columns, for each."""
    direction = settings_in_use(spec.model, spec.settings).get("direction")
    return most_relations(spec.dataset.size, direction) if direction else 1


def likely_epochs(settings: Settings, done: int = 0) -> int:
    """Early stopping typically ends a run after twice its patience."""
    if not settings.patience:
        return settings.epochs
    return min(settings.epochs, max(done, settings.patience) + settings.patience)


def likely_work(spec: RunSpec) -> float:
    return estimate(spec).work * likely_epochs(spec.settings) / spec.settings.epochs


def graph_bytes(size: GraphSize) -> int:
    """What a loaded graph occupies."""
    return 8 * size.edges + min(16 * size.nonzeros, 4 * size.nodes * size.features)
