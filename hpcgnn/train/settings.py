"""What can be set about a run. This module is light: planning uses it without torch."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.task.metrics import METRICS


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
    gat_heads: int = 1
    """They share a layer's width."""
    learn_aggregator: bool = False
    """Whether `gen` learns the temperature of its softmax aggregation."""
    layer_args: str = "{}"
    """Keyword arguments of a plug-in layer. They are given as a table, and kept as JSON."""
    dropout: float = 0.0
    """After each graph layer."""
    input_dropout: float = 0.0
    norm: Literal["none", "layer", "batch"] = "none"
    residual: bool = False
    """Add a layer's input to its output, after the ReLU."""
    linear_skip: bool = False
    """Add a learned linear map of a layer's input to its output, before the norm."""
    head: Literal["mlp", "linear", "none"] = "mlp"
    head_hidden: int = 700
    head_dropout: float = 0.2
    feature_scaling: Literal["none", "max", "row", "standard"] = "none"
    """Divide by the largest magnitude, give each node length 1, or standardise each feature."""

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
    objective: str = "accuracy"
    """The metric whose validation score chooses the epoch, and in a search the model."""
    lr: float = 1e-4
    weight_decay: float = 0.0
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` gives each class the same total weight in the loss."""

    split: Literal["random", "stratified", "given"] = "random"
    feature_noise: float = 0.0
    """The standard deviation of the Gaussian noise added to every feature."""
    label_noise: float = 0.0
    """The probability that a training label flips."""
    label_noise_kind: Literal["uniform", "pair"] = "uniform"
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


SETTING_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Settings)}

PLACEMENT_SETTINGS = frozenset({"workers", "threads"})
"""These say where a run is trained, and are no part of what it is."""

NOISE_KINDS = ("feature_noise", "label_noise")

TASK_SETTINGS = frozenset(
    {"split", "objective", "label_noise_kind", "label_noise_on_val", *NOISE_KINDS}
)
"""These pose the problem. Models compete only where they are equal."""

_Range = tuple[Callable[[float], bool], str]
_AT_LEAST_ONE: _Range = (lambda value: 1 <= value < 2**31, "from 1 to 2147483647")
_NOT_NEGATIVE: _Range = (lambda value: value >= 0, "of at least 0")
_BELOW_ONE: _Range = (lambda value: 0 <= value < 1, "from 0 to below 1")
_UP_TO_ONE: _Range = (lambda value: 0 < value <= 1, "above 0 and up to 1")
_RANGES: dict[str, _Range] = {
    "dropout": _BELOW_ONE,
    "input_dropout": _BELOW_ONE,
    "head_dropout": _BELOW_ONE,
    "lr": (lambda value: value > 0, "above 0"),
    "hops": (lambda value: 0 <= value <= 16, "from 0 to 16"),
    "leaves": (lambda value: 2 <= value <= 4096, "from 2 to 4096"),
    "shrinkage": _UP_TO_ONE,
    "feature_fraction": _UP_TO_ONE,
    "weight_decay": _NOT_NEGATIVE,
    "feature_noise": _NOT_NEGATIVE,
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
    if name == "layer_args":
        return _canonical_arguments(value)
    if kind is bool:
        if not isinstance(value, bool):
            raise HpcgnnError(f"{name} must be true or false, not {value!r}.")
        return value
    if get_origin(kind) is tuple:
        if not isinstance(value, list | tuple) or not value:
            raise HpcgnnError(f"{name} must list a width a layer, as in [64, 64], not {value!r}.")
        return tuple(_number(f"Each width in {name}", width, int, _AT_LEAST_ONE) for width in value)
    if type(None) in get_args(kind) and value in (None, "none"):
        return None
    return _number(
        called or name, value, float if kind is float else int, _RANGES.get(name, _AT_LEAST_ONE)
    )


def _canonical_arguments(value: Any) -> str:
    with suppress(TypeError, ValueError):
        if isinstance(table := json.loads(value) if isinstance(value, str) else value, dict):
            return json.dumps(table, sort_keys=True, separators=(",", ":"))
    raise HpcgnnError(f"layer_args must be a table, as in {{ heads = 4 }}, not {value!r}.")


def _number(name: str, value: Any, kind: type, allowed: _Range) -> Any:
    is_allowed, wording = allowed
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and abs(value) < 1e308 and is_allowed(value) and kind(value) == value):
        noun = "a whole number" if kind is int else "a number"
        raise HpcgnnError(f"{name} must be {noun} {wording}, not {value!r}.")
    return kind(abs(value))
