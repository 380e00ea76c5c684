"""Rough estimates of a run's work and memory, to order runs and to keep them from colliding."""

from dataclasses import replace
from itertools import pairwise
from math import log2
from typing import NamedTuple

from hpcgnn.data.info import GraphSize
from hpcgnn.nn.relations import most_relations
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import SPARSE_PENALTY, LayerCost, TreeCost, settings_in_use
from hpcgnn.task.bins import BINS, MOST_COLUMNS
from hpcgnn.train.components import lookup_component
from hpcgnn.train.settings import Settings

_MESSAGE_PENALTY = 100
_TREE_PENALTY = 100
_SECOND_PASS = 1.5
_EPOCH_OVERHEAD = 2e8
_BYTES_A_PARAMETER = 28
"""The weight, its gradient, Adam's two averages, the best epoch's copy, and casts."""
_BYTES_AN_EDGE, _BYTES_AN_EDGE_IN_BLOCKS = 100, 20
_BYTES_AN_EDGE_WITH_VALUES = 50
"""What a weight or a type adds."""
_BYTES_OF_A_BLOCK = 800 << 20
_BYTES_A_RESULT = 20
"""For each node and class: the logit, the probability, and the copies that scoring makes."""
_BYTES_A_NODE = 120
"""Labels, splits, owners and the like."""
_HALO_FOR_EACH_OWN_NODE = 3
_MAPPED_BYTES = 64 << 20


class Cost(NamedTuple):
    """Memory is peak bytes beyond the idle process."""

    work: float
    """Dense multiply-adds of all epochs, or their equal in time."""
    parameters: int
    memory: int
    """Of training on one worker that keeps all activations."""
    memory_in_blocks: int
    """The same where they are recomputed, a block of nodes at a time."""
    undivided_memory: int
    """The part of both that each of several workers holds in full."""
    halo_memory: int = 0
    """What a worker would add whose halo was the whole graph."""
    input_memory: int = 0
    """Of preparing the features and the edges, which is never done on a GPU."""
    result_memory: int = 0
    """Of the whole graph's labels and results, which every worker holds, and never on a GPU."""

    def memory_of_each(self, workers: int, *, in_blocks: bool = False) -> int:
        """For training, on the device that trains."""
        memory, undivided = self.memory, self.undivided_memory
        if in_blocks:
            memory, undivided = self.memory_in_blocks, undivided + _BYTES_OF_A_BLOCK
        undivided = min(undivided, memory)
        halo = self.halo_memory * min(workers - 1, _HALO_FOR_EACH_OWN_NODE)
        return undivided + (memory - undivided + halo) // workers

    def least_of_each(self, workers: int) -> int:
        return min(self.memory_of_each(workers), self.memory_of_each(workers, in_blocks=True))


def estimate(spec: RunSpec) -> Cost:
    cost = spec.record.cost(spec.settings)
    one = _of_network(spec, cost) if isinstance(cost, LayerCost) else _of_trees(spec, cost)
    return one._replace(work=one.work * most_fits(spec.settings))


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
    parameters = 2 * trees.leaves * a_round * likely_epochs(settings) // most_fits(settings)
    return Cost(work * settings.epochs, parameters, memory, memory, memory)


def _of_network(spec: RunSpec, layer: LayerCost) -> Cost:
    size, settings = spec.dataset.size, spec.settings
    if settings.feature_scaling == "bins":
        ramps = BINS * min(size.features, MOST_COLUMNS)
        nonzeros = size.nonzeros + size.nodes * ramps
        size = replace(size, features=size.features + ramps, nonzeros=nonzeros)
    widths = spec.record.widths(settings, features=size.features, classes=size.classes)
    maps = [(*shape, layer.projections) for shape in pairwise(widths)]
    if layer.has_mlp:
        maps = [(inputs, out, 0 if inputs == out else count) for inputs, out, count in maps]
        maps += [(out, 2 * out, 2) for out in widths[1:]]
    relations = _relations(spec)
    maps = [(inputs, out, count * relations) for inputs, out, count in maps]
    edges = size.edges * (2 if relations > 1 and settings.direction == "both" else 1)
    has_blocks = spec.record.has_blocks(settings)
    if settings.linear_skip or (settings.residual and not has_blocks):
        maps = [(inputs, out, count + 1) for inputs, out, count in maps]
    if has_blocks:
        maps[0] = (widths[0], widths[1], 1)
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
    if layer.has_mlp or settings.norm == "batch" or settings.dropout or settings.weight_average:
        work *= 1 + (_SECOND_PASS - 1) / settings.validation_interval

    in_flight = 6 * max(*widths[1:], head_hidden, size.classes)
    between_layers = 3 * bool(settings.dropout) + (settings.norm != "none")
    between_layers += settings.residual or has_blocks
    # A filter that propagates first keeps each hop of its input, as the first and last may.
    hops = 3 * layer.propagations * max(widths[1:], default=0) if layer.keeps_hops else 0
    channels = (relations * layer.activations + between_layers) * sum(widths[1:]) + 3 * head_hidden
    channels += in_flight + relations * hops
    channel_bytes = size.nodes * (2 if settings.precision == "bf16" else 4)
    input_memory = min(48 * values, 12 * dense_values)
    weights = parameters * (_BYTES_A_PARAMETER + (8 if settings.weight_average else 0))
    has_values = relations > 1 or size.is_weighted
    of_values = edges * _BYTES_AN_EDGE_WITH_VALUES if has_values else 0
    of_edges = edges * (_BYTES_AN_EDGE + layer.bytes_an_edge * len(widths))
    memory = channels * channel_bytes + input_memory + weights + of_edges + of_values
    widest = max(widths[1:], default=0)
    if layer.has_messages:
        # A PyG layer puts a message on every edge, and may do so before it projects.
        messages = size.edges * (3 * sum(widths[1:]) + 2 * max(widths))
        work, memory = _SECOND_PASS * (work + _MESSAGE_PENALTY * messages), memory + 4 * messages
        in_blocks = memory
    else:
        channels = _channels_in_blocks(spec, layer, widths, relations) + relations * hops
        in_blocks = channels * channel_bytes + weights + of_values + _BYTES_OF_A_BLOCK
        in_blocks += of_edges if layer.weighs_edges else edges * _BYTES_AN_EDGE_IN_BLOCKS
        # Dense features stay as they are, unless each epoch drops some.
        in_blocks += input_memory if settings.input_dropout else min(input_memory, 4 * dense_values)
    return Cost(
        work=work * settings.epochs,
        parameters=parameters,
        memory=int(memory),
        memory_in_blocks=int(in_blocks),
        undivided_memory=weights,
        halo_memory=2 * widest * channel_bytes,
        input_memory=2 * input_memory + edges * _BYTES_AN_EDGE_IN_BLOCKS + of_values,
        result_memory=size.nodes * (_BYTES_A_NODE + _BYTES_A_RESULT * size.classes),
    )


def _channels_in_blocks(
    spec: RunSpec, layer: LayerCost, widths: list[int], relations: int
) -> float:
    """The layers' outputs but the first, two gradients, the loss, and what has no blocks."""
    widest, kept = max(widths[1:], default=0), sum(widths[2:-1]) or sum(widths[1:-1])
    channels: float = kept + (1 + relations) * widest + 2 * spec.dataset.size.classes
    if layer.weighs_edges:
        channels += relations * (layer.activations + 3) * widest
    return channels + (5 * widest if spec.settings.norm == "batch" else 0)


def _relations(spec: RunSpec) -> int:
    """At most. A model that treats them apart has a layer, or columns, for each."""
    direction = settings_in_use(spec.model, spec.settings).get("direction")
    return most_relations(spec.dataset.size, direction) if direction else 1


def most_fits(settings: Settings) -> int:
    """How many models its method trains."""
    return lookup_component("method", settings.method).fits


def likely_epochs(settings: Settings, done: int = 0) -> int:
    """Of all its fits. Early stopping typically ends one after twice its patience."""
    fits, patience = most_fits(settings), settings.patience
    if not patience:
        return fits * settings.epochs
    return min(fits * settings.epochs, max(done, (2 * fits - 1) * patience) + patience)


def likely_work(spec: RunSpec) -> float:
    settings = spec.settings
    return estimate(spec).work * likely_epochs(settings) / (most_fits(settings) * settings.epochs)


def graph_bytes(size: GraphSize) -> int:
    """What a loaded graph occupies. Its large arrays are mapped, and so can make way."""
    features = min(16 * size.nonzeros, 4 * size.nodes * size.features)
    return 2 * min(4 * size.edges, _MAPPED_BYTES) + min(features, 2 * _MAPPED_BYTES)
