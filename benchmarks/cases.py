"""What is timed: graphs, models and settings."""

import os
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np

from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import Graph
from hpcgnn.registry import ENCODERS, WIDTH_CLASSES, paper_settings
from hpcgnn.train.settings import Settings

_COMMON = ("cora", "citeseer", "pubmed", "amazon-photo", "amazon-computers")
REAL = (*_COMMON, "coauthor-cs")
FIRST_PAPER = (*_COMMON, "corafull", "wikics")

_SHAPES: dict[str, dict[str, Any]] = {
    **{f"class {name}": widths for name, widths in WIDTH_CLASSES.items()},
    "feature noise": {"feature_noise": 0.2},
    "2 × 64, dropout": {"hidden": (64, 64), "head": "none", "dropout": 0.5, "input_dropout": 0.5},
    "3 × 128, dropout, layer norm": {
        "hidden": (128,) * 3,
        "head": "linear",
        "dropout": 0.5,
        "input_dropout": 0.5,
        "norm": "layer",
        "linear_skip": True,
    },
    "3 × 128, dropout, batch norm": {
        "hidden": (128,) * 3,
        "head": "linear",
        "dropout": 0.2,
        "norm": "batch",
        "residual": True,
    },
    "12 × 64, dropout, batch norm": {
        "hidden": (64,) * 12,
        "head": "linear",
        "dropout": 0.2,
        "norm": "batch",
        "linear_skip": True,
    },
    "the paper's": paper_settings("one-layer", ""),
}


@dataclass(frozen=True)
class Case:
    dataset: str
    model: str
    shape: str = "class C"
    scale: int = field(default=0, kw_only=True)
    """Above 0, the graph is a generated one of so many times the dataset's nodes and edges."""

    @property
    def graph_name(self) -> str:
        times = f"{self.scale} × " if self.scale > 1 else ""
        return f"generated, {times}{self.dataset}'s size" if self.scale else self.dataset

    def settings(self, **changes: Any) -> Settings:
        return Settings(**_SHAPES[self.shape], **changes)

    @property
    def model_name(self) -> str:
        return self.model if self.shape == "class C" else f"{self.model}, {self.shape}"

    def without_downloads(self) -> Self:
        """A graph that is not in HPCGNN_DATA gives way to a generated one of its size."""
        return self if self.scale or self._cached_file() else replace(self, scale=1)

    def _cached_file(self) -> Path | None:
        folder = os.environ.get("HPCGNN_DATA")
        files = Path(folder).glob(f"*/{self.dataset}-????????.npz") if folder else ()
        return max(files, default=None)

    def graph(self) -> Graph:
        # The training core cannot open the cache, which needs other libraries, but it can a file.
        if not self.scale and (file := self._cached_file()):
            return Graph.from_arrays(np.load(file))
        if not self.scale:
            from hpcgnn.data.cache import DataCache

            data = DataCache.default()
            data.fetch(dataset := data.find(self.dataset))
            return data.load(dataset)
        size = CATALOGUE[self.dataset].dataset.size
        recipe = Recipe(
            nodes=self.scale * size.nodes,
            degree=size.edges / size.nodes,
            features=size.features,
            density=size.nonzeros / (size.nodes * size.features),
            classes=size.classes,
        )
        return generate(recipe)


TARGET = [Case(*pair) for pair in product(REAL, ENCODERS)]
SUBSET = [Case(*pair) for pair in zip(REAL, reversed(ENCODERS), strict=True)]
"""Each graph and each encoder once, so that its geometric mean estimates that of `TARGET`."""
QUICK = [Case("cora", model, scale=1) for model in ("gcn", "gen")]
_NARROW = (
    ("gcn", "2 × 64, dropout"),
    ("gat", "2 × 64, dropout"),
    ("gcn", "3 × 128, dropout, layer norm"),
    ("sage", "3 × 128, dropout, batch norm"),
)
SMALL_AND_NARROW = [Case("cora", *narrow) for narrow in _NARROW]
OTHERS = [
    *(Case("corafull", model, scale=1) for model in ("gcn", "sage", "gen")),
    *(Case("wikics", model, "class B", scale=1) for model in ("sage", "gen")),
    Case("cora", "sage", "class A"),
    Case("cora", "gen", "class B"),
    Case("pubmed", "gcn", "class B"),
    *(Case("cora", model, "feature noise") for model in ("gcn", "tag", "gen")),
    *(Case(dataset, *narrow) for dataset in ("cora", "amazon-photo") for narrow in _NARROW),
    *(Case(dataset, "one-layer", "the paper's") for dataset in ("cora", "amazon-photo")),
    *(Case(dataset, "appnp", "2 × 64, dropout") for dataset in ("cora", "amazon-photo")),
    *(Case("minesweeper", model, "12 × 64, dropout, batch norm") for model in ("gcn", "sage")),
    *(Case("tolokers", *narrow) for narrow in _NARROW[1::2]),
    Case("amazon-computers", "gcn", scale=10),
]
