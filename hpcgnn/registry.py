"""One record for each model, with all that is particular to it. Planning reads it without torch.

A new model is a file in `nn/` or `learners/`, and a record here.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from hpcgnn.errors import HpcgnnError, unknown_name

if TYPE_CHECKING:
    from hpcgnn.learners.base import Learner
    from hpcgnn.train.settings import Settings

WIDTH_CLASSES: dict[str, dict[str, Any]] = {
    "A": {"hidden": (1950, 1950, 1950), "head_hidden": 2000},
    "B": {"hidden": (1550, 1550, 1550), "head_hidden": 1700},
    "C": {"hidden": (550, 550, 550), "head_hidden": 700},
}
"""The three sizes in which the first paper trains its encoders."""

OPTIMISATION = frozenset(
    {"lr", "weight_decay", "loss", "loss_args", "weight_average", "consistency"}
)
NETWORK = OPTIMISATION | {
    "input_dropout",
    "feature_scaling",
    "precision",
    "validate_every",
    "restart",
}
HEAD = frozenset({"head", "head_hidden", "head_dropout"})
BETWEEN_LAYERS = frozenset({"dropout", "norm", "residual", "linear_skip", "residual_blocks"})
STACK = NETWORK | BETWEEN_LAYERS | {"hidden", "degree_features"}
ENCODER = STACK | HEAD
EDGES = frozenset({"direction"})
_WHOLE_MODEL = NETWORK | EDGES | {"use_as", "model_args"}
_LIKELY_WIDTHS = [256, 256, 256]
"""They stand for those of a user's whole model in the estimates of time and memory."""

SPARSE_PENALTY = 7
"""A sparse product's multiply-add takes about as long as this many of a dense one."""


class LayerCost(NamedTuple):
    """What one graph layer does in an epoch, for the estimates of time and memory."""

    projections: int = 1
    """Products with an [in, out] matrix."""
    propagations: int = 1
    """Products with a sparse [nodes, nodes] matrix."""
    activations: float = 2
    """[nodes, out] tensors that are kept for the backward pass."""
    keeps_hops: bool = False
    """Whether it may keep each hop of its input too."""
    bytes_an_edge: int = 0
    has_mlp: bool = False
    """Whether it projects only to change the width, and ends in an MLP with a batch norm."""
    has_messages: bool = False
    """Whether it takes dense features and puts a message on every edge, as PyG's layers do."""
    weighs_edges: bool = False
    """Whether its edges' weights depend on the rows, so that it works on all nodes at once."""


@dataclass(frozen=True)
class TreeCost:
    """The size of the trees, and of the table that they are grown on."""

    leaves: int
    hops: int

    OWN: ClassVar[int] = 256
    """The most features that the table has as they are."""
    SPREAD: ClassVar[int] = 64
    """The most features that it aggregates over neighbours."""
    BINS: ClassVar[int] = 127
    """The steps in which a tree sees each column."""

    def columns(self, features: int, relations: int = 0) -> int:
        """At most. `relations` is 0 for a graph whose edges are all alike."""
        own, spread = min(features, self.OWN), min(features, self.SPREAD)
        return own + spread // 2 + (self.hops + 1) * (spread + 2) + relations * (spread + 4)


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    settings: frozenset[str]
    """Those that it uses, besides the ones that no record lists, which every model uses."""
    cost: Callable[["Settings"], LayerCost | TreeCost] = lambda _: LayerCost()
    defaults: Callable[[str], dict[str, Any]] = lambda _: {}
    """Where its settings on a dataset of this name, in its paper, differ from `Settings()`."""
    learner: str = "hpcgnn.learners.gnn:GNN"
    layer: str | None = None
    """The class of its graph layers, which is made as `Class(inputs, outputs, **arguments)`."""
    arguments: Callable[["Settings", bool], dict[str, Any]] = lambda _, is_logits: {}
    loss: str = "softmax"
    sees_edges: Callable[[Mapping[str, Any]], bool] = lambda _: True
    refusal: Callable[["Settings"], str | None] = lambda _: None
    """Why it cannot be made with these settings, if it cannot."""
    has_test_curves: bool = False
    """Whether its paper plots the test loss and accuracy of each epoch."""
    is_plug_in: bool = False

    @property
    def is_network(self) -> bool:
        return self.settings >= NETWORK

    @property
    def uses_gpu(self) -> bool:
        return self.is_network

    def make_learner(self, settings: "Settings") -> "Learner":
        learner = self.learner if settings.method == "plain" else "hpcgnn.learners.stages:Staged"
        return resolve_name(learner)(self.name, settings)

    def head(self, settings: "Settings") -> str:
        return settings.head if "head" in self.settings_of(settings) else "none"

    def has_blocks(self, settings: "Settings") -> bool:
        return settings.residual_blocks and "residual_blocks" in self.settings

    def settings_of(self, settings: "Settings") -> frozenset[str]:
        """What a plug-in uses depends on what it is used as."""
        if not self.is_plug_in or settings.use_as == "auto":
            return self.settings
        if settings.use_as == "layer":
            return self.settings - {"model_args"}
        return _WHOLE_MODEL if ":" in self.name else _WHOLE_MODEL | {"hidden", "dropout"}

    def widths(self, settings: "Settings", *, features: int, classes: int) -> list[int]:
        """The width of the input and of each graph layer."""
        if self.layer is None:
            return [features]
        unknown = _LIKELY_WIDTHS if self.is_plug_in else [classes]
        *inner, last = settings.hidden if "hidden" in self.settings_of(settings) else unknown
        projected = settings.hidden[:1] if self.has_blocks(settings) else ()
        return [features, *projected, *inner, classes if self.head(settings) == "none" else last]


def _width_class(usual: str, *class_b_on: str) -> Callable[[str], dict[str, Any]]:
    def defaults(dataset: str) -> dict[str, Any]:
        name = "B" if dataset in ("wikics", *class_b_on) else usual
        return {} if name == "C" else WIDTH_CLASSES[name]

    return defaults


_RECORDS = [
    Model(
        name="tag",
        settings=ENCODER | EDGES | {"k"},
        layer="hpcgnn.nn.tag:TAGConv",
        arguments=lambda s, _: {"k": s.k},
        cost=lambda s: LayerCost(s.k + 1, s.k, keeps_hops=True),
        defaults=_width_class("C", "amazon-computers", "pubmed"),
    ),
    Model(
        name="sage",
        settings=ENCODER | EDGES,
        layer="hpcgnn.nn.sage:SAGEConv",
        cost=lambda _: LayerCost(projections=2),
        defaults=_width_class("A"),
    ),
    Model(
        name="gcn",
        settings=ENCODER | EDGES,
        layer="hpcgnn.nn.gcn:GCNConv",
        defaults=_width_class("C", "amazon-computers", "pubmed"),
    ),
    Model(
        name="gat",
        settings=ENCODER | EDGES | {"gat_heads"},
        layer="hpcgnn.nn.gat:GATConv",
        arguments=lambda s, is_logits: {"heads": 1 if is_logits else s.gat_heads},
        cost=lambda _: LayerCost(
            propagations=3, activations=3, bytes_an_edge=24, weighs_edges=True
        ),
        defaults=_width_class("C"),
        refusal=lambda s: (
            f"gat_heads={s.gat_heads} must divide each width in {list(s.hidden)}."
            if any(width % s.gat_heads for width in s.hidden)
            else None
        ),
    ),
    Model(
        name="gen",
        settings=ENCODER | EDGES | {"learn_aggregator"},
        layer="hpcgnn.nn.gen:GENConv",
        arguments=lambda s, _: {"learn_t": s.learn_aggregator},
        cost=lambda _: LayerCost(
            projections=2, propagations=3, activations=14, has_mlp=True, weighs_edges=True
        ),
        defaults=_width_class("C"),
    ),
    Model(
        name="cheb",
        settings=ENCODER | EDGES | {"k"},
        layer="hpcgnn.nn.cheb:ChebConv",
        arguments=lambda s, _: {"k": s.k},
        cost=lambda s: LayerCost(s.k, s.k - 1, keeps_hops=True),
        defaults=_width_class("C"),
        sees_edges=lambda values: values.get("k") != 1,
    ),
    Model(
        name="mlp",
        settings=NETWORK | HEAD,
        sees_edges=lambda _: False,
        refusal=lambda s: (
            "The model mlp is the head alone, so it cannot have head=none."
            if s.head == "none"
            else None
        ),
    ),
    Model(
        name="one-layer",
        settings=NETWORK | EDGES,
        layer="hpcgnn.nn.one_layer:OneLayerConv",
        loss="sigmoid",
        defaults=lambda _: {"epochs": 200, "lr": 0.01, "feature_scaling": "max"},
        has_test_curves=True,
    ),
    Model(
        name="appnp",
        settings=STACK | EDGES | {"k"},
        layer="hpcgnn.nn.appnp:APPNPConv",
        arguments=lambda s, is_logits: {"k": s.k if is_logits else 0},
        sees_edges=lambda values: values.get("k") != 0,
        defaults=lambda _: {
            "hidden": (64, 64),
            "k": 10,
            "dropout": 0.5,
            "input_dropout": 0.5,
            "lr": 0.01,
            "weight_decay": 5e-4,
            "patience": 100,
        },
    ),
    Model(
        name="trees",
        settings=EDGES
        | {"hops", "leaves", "leaf_size", "shrinkage", "feature_fraction", "random_splits"},
        learner="hpcgnn.learners.trees:Trees",
        cost=lambda s: TreeCost(s.leaves, s.hops),
        defaults=lambda _: {"patience": 100},
        sees_edges=lambda values: values.get("hops") != 0,
    ),
]

_PLUG_IN = Model(
    name="",
    settings=ENCODER - {"residual_blocks"} | _WHOLE_MODEL | {"layer_args"},
    cost=lambda _: LayerCost(has_messages=True),
    is_plug_in=True,
)

MODELS = {model.name: model for model in _RECORDS}
"""In the order in which tables list them."""
ENCODERS = ("tag", "sage", "gcn", "gat", "gen", "cheb")
"""Those that the first paper compares."""
NETWORKS = tuple(name for name, model in MODELS.items() if model.is_network)

_OF_SOME_MODELS = _PLUG_IN.settings.union(*(model.settings for model in _RECORDS))


def is_plug_in(name: str) -> bool:
    """`package.module:Class`, or a class of `torch_geometric.nn`."""
    return ":" in name or name[:1].isupper()


def lookup(name: str) -> Model:
    if name in MODELS:
        return MODELS[name]
    # PyG's `APPNP` is the propagation alone, and more likely a slip for `appnp`.
    if not is_plug_in(name) or (name.lower() in MODELS and name not in ("GCN", "GAT")):
        raise unknown_name("model", name, MODELS)
    return replace(_PLUG_IN, name=name, layer=name)


def check_model(name: str, settings: "Settings | None" = None) -> None:
    model = lookup(name)
    if settings and (refusal := model.refusal(settings)):
        raise HpcgnnError(refusal)
    is_pyg_model = settings and model.is_plug_in and settings.use_as == "model" and ":" not in name
    if settings and is_pyg_model and len(set(settings.hidden[:-1])) > 1:
        raise HpcgnnError(f"{name} has one hidden width, so it cannot be {list(settings.hidden)}.")
    if settings and settings.needs_network and not model.is_network:
        raise HpcgnnError(f"method={settings.method} needs a neural network, and {name} is none.")


def paper_settings(name: str, dataset: str) -> dict[str, Any]:
    """Where the model's settings on this dataset differ from `Settings()`."""
    return MODELS[name].defaults(dataset) if name in MODELS else {}


def sees_edges(name: str, settings: Mapping[str, Any]) -> bool:
    return MODELS[name].sees_edges(settings) if name in MODELS else True


def settings_in_use(name: str, settings: "Settings") -> dict[str, Any]:
    """The settings that have an effect on this run."""
    unused = _OF_SOME_MODELS - lookup(name).settings_of(settings)
    if settings.head != "mlp":
        unused |= {"head_hidden", "head_dropout"}
    if lookup(name).has_blocks(settings):
        unused |= {"residual"}
    if settings.consistency:
        unused |= {"validate_every"}
    unused |= settings.unused_by_task
    return {key: value for key, value in vars(settings).items() if key not in unused}
