"""What can be set about a run. This module is light: planning uses it without torch."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.task.metrics import METRICS
from hpcgnn.task.splits import SPLIT_SIZES, SPLITS
from hpcgnn.train.components import COMPONENTS, lookup_component
from hpcgnn.train.ranges import (
    ABOVE_ZERO,
    AT_LEAST_ONE,
    BELOW_ONE,
    FRACTION,
    NOT_NEGATIVE,
    UP_TO_ONE,
    Range,
    checked_number,
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the first paper's at class C.

    A run's id leaves out every setting at its default here, so a default never changes, and the
    default of a new setting is whatever happened before there was one.
    """

    hidden: tuple[int, ...] = (550, 550, 550)
    """The width of each graph layer. Without a head, the last is the number of classes."""
    k: int = 3
    """K of `tag` (hops) and `cheb` (terms)."""
    direction: Literal["forward", "both"] = "forward"
    """With `both`, a directed edge's source also hears from its target, through other weights."""
    degree_features: bool = False
    """Add each node's number of edges and their total weight, in each relation, to its features."""
    gat_heads: int = 1
    """They share a layer's width."""
    learn_aggregator: bool = False
    """Whether `gen` learns the temperature of its softmax aggregation."""
    layer_args: str = "{}"
    """Keyword arguments of a plug-in layer. They are given as a table, and kept as JSON."""
    model_args: str = "{}"
    """The like for a plug-in that is a whole model."""
    use_as: Literal["auto", "layer", "model"] = "auto"
    """Whether a plug-in is a layer to be stacked or a whole model. Planning settles `auto`."""
    dropout: float = 0.0
    """After each graph layer."""
    input_dropout: float = 0.0
    norm: Literal["none", "layer", "batch"] = "none"
    residual: bool = False
    """Add a layer's input to its output, after the ReLU."""
    linear_skip: bool = False
    """Add a learned linear map of a layer's input to its output, before the norm."""
    residual_blocks: bool = False
    """Project the input to the first width, and add each layer's output to its input."""
    head: Literal["mlp", "linear", "none"] = "mlp"
    head_hidden: int = 700
    head_dropout: float = 0.2
    feature_scaling: Literal["none", "max", "row", "standard", "bins"] = "none"
    """`Scaler` describes each."""

    hops: int = 2
    """Over how many hops `trees` aggregate neighbours' features. With 0 they see no edges."""
    leaves: int = 31
    """The most that a tree has."""
    leaf_size: int = 20
    """The fewest training nodes in a leaf."""
    shrinkage: float = 0.05
    """The learning rate of boosting."""
    feature_fraction: float = 0.5
    """The share of the columns that each tree may split on."""
    random_splits: bool = False
    """Whether a tree tries one random threshold a column, as extremely randomised trees do."""

    epochs: int = 2000
    patience: int | None = None
    """Stop after this many epochs without a better validation score."""
    validate_every: int = 1
    """Validate a network after so many epochs, and after its first and its last."""
    restart: int = 0
    """Each value gives other first weights and dropout masks, for the same split and noise."""
    objective: str = "accuracy"
    """The metric whose validation score chooses the epoch, and in a search the model."""
    lr: float = 1e-4
    weight_decay: float = 0.0
    weight_average: float = 0.0
    """The decay of a moving average of the weights, which then validates and predicts."""
    consistency: float = 0.0
    """The weight of a loss that pulls every node's output towards a sharpened one."""
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` gives each class the same total weight in the loss."""
    loss: str = "cross_entropy"
    """A name in `COMPONENTS`, or `module:Name`."""
    loss_args: str = "{}"
    method: str = "plain"
    """What wraps the learner, and may fit it several times. It is named as a loss is."""
    method_args: str = "{}"

    split: Literal["random", "stratified", "per_class", "given"] = "random"
    train_fraction: float = 0.6
    val_fraction: float = 0.2
    train_per_class: int = 20
    val_per_class: int = 30
    feature_noise: float = 0.0
    """The standard deviation of the Gaussian noise added to every feature."""
    label_noise: float = 0.0
    """The probability that a training label flips."""
    label_noise_kind: Literal["uniform", "pair", "instance"] = "uniform"
    label_noise_on_val: bool = False
    """Whether validation labels flip too."""

    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the hardware has it. Weights are always kept in fp32."""
    workers: int = 1
    """The GPUs, or else CPU processes, that divide the graph among them. It may be raised."""
    threads: int | None = None
    """CPU threads of each worker. Without it, the machine's cores are shared among the runs."""

    def __post_init__(self) -> None:
        for name in SETTING_TYPES:
            object.__setattr__(self, name, checked_setting(name, getattr(self, name)))
        for name in COMPONENTS:
            record, key = lookup_component(name, getattr(self, name)), f"{name}_args"
            if (given := getattr(self, key)) != "{}" or record.required:
                arguments = record.checked(name, json.loads(given))
                object.__setattr__(self, key, _canonical_arguments(key, arguments))
        if self.train_fraction + self.val_fraction > 1 - 1e-9:
            raise HpcgnnError(
                f"train_fraction={self.train_fraction} and val_fraction={self.val_fraction} leave "
                "no test nodes. Their sum must be below 1."
            )

    @property
    def needs_network(self) -> bool:
        return lookup_component("method", self.method).needs_network

    @property
    def validation_interval(self) -> int:
        """The consistency loss takes its targets from each epoch's validation pass."""
        return 1 if self.consistency else self.validate_every

    @property
    def unused_by_task(self) -> set[str]:
        """Settings of the split and the noise that others leave without effect."""
        of_noise = set() if self.label_noise else {"label_noise_kind", "label_noise_on_val"}
        return of_noise | {*SPLIT_SIZES} - {*SPLITS[self.split].sizes}


SETTING_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Settings)}

PLACEMENT_SETTINGS = frozenset({"workers", "threads"})
"""These say where a run is trained, and are no part of what it is."""

NOISE_KINDS = ("feature_noise", "label_noise")

TASK_SETTINGS = frozenset(
    {"split", "objective", "label_noise_kind", "label_noise_on_val", *NOISE_KINDS, *SPLIT_SIZES}
)
"""These pose the problem. Models compete only where they are equal."""

_RANGES: dict[str, Range] = {
    "dropout": BELOW_ONE,
    "input_dropout": BELOW_ONE,
    "head_dropout": BELOW_ONE,
    "lr": ABOVE_ZERO,
    "hops": (lambda value: 0 <= value <= 16, "from 0 to 16"),
    "leaves": (lambda value: 2 <= value <= 4096, "from 2 to 4096"),
    "shrinkage": UP_TO_ONE,
    "feature_fraction": UP_TO_ONE,
    "restart": NOT_NEGATIVE,
    "weight_decay": NOT_NEGATIVE,
    "weight_average": BELOW_ONE,
    "consistency": NOT_NEGATIVE,
    "train_fraction": FRACTION,
    "val_fraction": FRACTION,
    "feature_noise": NOT_NEGATIVE,
    "label_noise": (lambda value: 0 <= value <= 1, "from 0 to 1"),
}


def science(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in PLACEMENT_SETTINGS}


def written(value: Any) -> str:
    value = "none" if value is None else value
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def describe_settings(values: Mapping[str, Any]) -> str:
    """Settings as `--set` takes them."""
    return " ".join(f"{name}={written(values[name])}" for name in SETTING_TYPES if name in values)


def checked_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: checked_setting(name, value) for name, value in values.items()}


def checked_setting(name: str, value: Any, *, called: str | None = None) -> Any:
    """The value in its one canonical form, so that `1` and `1.0` ask for the same run."""
    if name not in SETTING_TYPES:
        raise unknown_name(
            "setting", name, [*SETTING_TYPES, "trials"] if name != "trials" else SETTING_TYPES
        )
    kind = SETTING_TYPES[name]
    if name == "objective" or get_origin(kind) is Literal:
        choices = get_args(kind) or tuple(METRICS)
        if value not in choices:
            raise unknown_name(f"value of {name},", str(value), choices)
        return value
    if name in COMPONENTS:
        return lookup_component(name, value).name
    if name.endswith("_args"):
        return _canonical_arguments(name, value)
    if kind is bool:
        if not isinstance(value, bool):
            raise HpcgnnError(f"{name} must be true or false, not {value!r}.")
        return value
    if get_origin(kind) is tuple:
        if not isinstance(value, list | tuple) or not value:
            raise HpcgnnError(f"{name} must list a width a layer, as in [64, 64], not {value!r}.")
        return tuple(
            checked_number(f"Each width in {name}", width, int, AT_LEAST_ONE) for width in value
        )
    if type(None) in get_args(kind) and value in (None, "none"):
        return None
    return checked_number(
        called or name, value, float if kind is float else int, _RANGES.get(name, AT_LEAST_ONE)
    )


def _canonical_arguments(name: str, value: Any) -> str:
    if isinstance(value, str) and value == "{}":
        return value
    with suppress(TypeError, ValueError):
        if isinstance(table := json.loads(value) if isinstance(value, str) else value, dict):
            return json.dumps(table, sort_keys=True, separators=(",", ":"))
    raise HpcgnnError(f"{name} must be a table, as in {{ name = 4 }}, not {value!r}.")
