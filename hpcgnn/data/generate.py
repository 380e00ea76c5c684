"""Generated labelled graphs of any size, for demos, tests and benchmarks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, get_type_hints

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import FeatureMatrix, Graph
from hpcgnn.data.limits import FEWEST_LABELS, check_size
from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.steps import STEPS

GENERATED = "generated"

_DEGREE_TAIL = 2.0
_TOPICAL_WORDS = 0.2
_DRAWS_A_BLOCK = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A block model with heavy-tailed degrees, whose features hint at the class."""

    nodes: int = 1500
    degree: float = 6.0
    """Mean neighbours a node, before repeated edges are merged."""
    features: int = 200
    density: float = 0.05
    """Below 1, features are bags of words about this full; at 1, they are Gaussian."""
    classes: int = 5
    homophily: float = 0.6
    """The share of edges drawn within a class; the others ignore classes."""
    reach: float = 1.0
    """Below 1, the nodes lie on a ring, and a node's edges stay within this share of it."""
    seed: int = 0

    def __post_init__(self) -> None:
        rules = {
            "classes must be at least 2": self.classes >= 2,
            f"nodes must be at least {FEWEST_LABELS}, and one a class": (
                self.nodes >= max(self.classes, FEWEST_LABELS)
            ),
            "features must be at least 1": self.features >= 1,
            "degree must be at least 0 and below nodes": 0 <= self.degree < self.nodes,
            "density must be above 0 and at most 1": 0 < self.density <= 1,
            "homophily must be from 0 to 1": 0 <= self.homophily <= 1,
            "reach must be above 0 and at most 1": 0 < self.reach <= 1,
            "seed must be at least 0": self.seed >= 0,
        }
        for rule, holds in rules.items():
            if not holds:
                raise HpcgnnError(f"For a generated graph, {rule}.")
        check_size(
            nodes=self.nodes,
            edges=int(self.nodes * self.degree),
            features=self.features,
            values=int(self.nodes * self.features * self.density),
            classes=self.classes,
        )

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Read a name such as `generated:nodes=5000:classes=8`."""
        types = get_type_hints(cls)
        options: dict[str, Any] = {}
        for option in name.split(":")[1:]:
            key, _, text = option.partition("=")
            if key not in types:
                raise unknown_name("option of a generated graph", key, types)
            try:
                options[key] = types[key](text)
            except ValueError:
                kind = "a whole number" if types[key] is int else "a number"
                raise HpcgnnError(f"In {name!r}, {key} must be {kind}, not {text!r}.") from None
        return cls(**options)


def is_generated(name: str) -> bool:
    return name.split(":")[0] == GENERATED


def generate(recipe: Recipe) -> Graph:
    rng = np.random.default_rng(recipe.seed)
    labels = rng.permutation(recipe.nodes) % recipe.classes
    return Graph.build(
        edge_index=_edges(recipe, labels, rng),
        features=_features(recipe, labels, rng),
        labels=labels,
    )


def _edges(recipe: Recipe, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lay the nodes on a line, class by class, as long as they are popular, and throw darts."""
    STEPS.info("generating the edges")
    count, is_local = int(recipe.nodes * recipe.degree / 2), recipe.reach < 1
    # Node numbers must not give away who is near whom.
    order = rng.permutation(recipe.nodes) if is_local else np.arange(recipe.nodes)
    order = order[np.argsort(labels[order], kind="stable")]
    ends = np.cumsum(1 + rng.pareto(_DEGREE_TAIL, recipe.nodes))
    class_bounds = np.append(0, ends[np.cumsum(np.bincount(labels)) - 1])
    class_lengths = np.diff(class_bounds)

    def hit(darts: np.ndarray) -> np.ndarray:
        return order[np.searchsorted(ends[:-1], darts)]

    edge_index = sources, targets = np.empty((2, count), np.int32)
    if is_local:
        # Each class's stretch of the line goes once round the ring.
        for block, size in _blocks(count):
            darts = rng.uniform(0, ends[-1], size)
            sources[block] = hit(darts)
            own = labels[sources[block]]
            angles = (darts - class_bounds[own]) / class_lengths[own]
            angles += rng.uniform(-recipe.reach / 2, recipe.reach / 2, size)
            is_within = rng.random(size) < recipe.homophily
            other = np.where(is_within, own, rng.integers(recipe.classes, size=size))
            targets[block] = hit(class_bounds[other] + angles % 1 * class_lengths[other])
        return edge_index
    # Three passes, since a seed's graph depends on the order of the draws.
    within = np.empty(count, bool)
    for block, size in _blocks(count):
        sources[block] = hit(rng.uniform(0, ends[-1], size))
    for block, size in _blocks(count):
        within[block] = rng.random(size) < recipe.homophily
    for block, _ in _blocks(count):
        own = labels[sources[block]]
        low = np.where(within[block], class_bounds[own], 0)
        high = np.where(within[block], class_bounds[own + 1], ends[-1])
        targets[block] = hit(rng.uniform(low, high))
    return edge_index


def _blocks(count: int, draws_each: int = 1) -> Iterator[tuple[slice, int]]:
    step = max(1, _DRAWS_A_BLOCK // draws_each)
    return ((slice(at, at + step), min(step, count - at)) for at in range(0, count, step))


def _features(recipe: Recipe, labels: np.ndarray, rng: np.random.Generator) -> FeatureMatrix:
    STEPS.info("generating the features")
    shape = (recipe.nodes, recipe.features)
    if recipe.density == 1:
        centres = rng.standard_normal((recipe.classes, recipe.features), dtype=np.float32)
        centres *= 1.5 / recipe.features**0.5
        features = rng.standard_normal(shape, dtype=np.float32)
        for block, _ in _blocks(recipe.nodes, recipe.features):
            features[block] += centres[labels[block]]
        return features
    # Words are drawn with replacement, so it takes more draws than the density says.
    words_a_node = max(1, round(-recipe.features * np.log1p(-recipe.density)))
    rows = np.repeat(np.arange(recipe.nodes, dtype=np.int32), words_a_node)
    place = rng.random(len(rows))
    words = np.empty(len(rows), np.int32)
    for block, size in _blocks(len(rows)):
        is_topical = rng.random(size) < _TOPICAL_WORDS
        in_topic = (labels[rows[block]] + place[block]) / recipe.classes
        words[block] = np.where(is_topical, in_topic, place[block]) * recipe.features
    return sp.csr_array((np.ones(len(rows), bool), (rows, words)), shape=shape)
