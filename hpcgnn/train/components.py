"""One record for each value of the settings `loss` and `method`. Planning reads it without torch.

A loss is made as `Class(**loss_args)`. It is called with [nodes, classes] logits and [nodes]
labels, and gives each node's loss. It may also be a function `loss(logits, labels, **loss_args)`.
A method is made as `Class(**method_args)`, and is a `hpcgnn.learners.base.Method`.
"""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.train.plug_ins import load, misnamed
from hpcgnn.train.ranges import NOT_NEGATIVE, UP_TO_ONE, Range, checked_number

type Check = Callable[[str, Any], Any]
"""Takes an argument's name and value, and gives the value in its canonical form."""


@dataclass(frozen=True, kw_only=True)
class Component:
    name: str
    target: str | None = None
    """Its class, as `module:Name`. The default value of each setting needs none."""
    arguments: Mapping[str, Check] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    fits: int = 1
    """How many models a method trains at most, for the estimates of time."""
    needs_network: bool = False
    is_plug_in: bool = False

    def make(self, arguments: str) -> Any:
        given = json.loads(arguments)
        make = (load if self.is_plug_in else resolve_name)(str(self.target))
        return partial(make, **given) if _awaits_two(make, given) else make(**given)

    def may_take(self, argument: str) -> bool:
        return self.is_plug_in or argument in self.arguments

    def checked(self, setting: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Only its own code knows a plug-in's arguments."""
        if self.is_plug_in:
            return dict(arguments)
        if not self.arguments:
            return {}  # like any setting that a run has no use for
        for name in sorted(arguments.keys() - self.arguments.keys()):
            raise unknown_name(f"argument of {setting}={self.name},", name, self.arguments)
        for name in sorted(set(self.required) - arguments.keys()):
            raise HpcgnnError(f"{setting}={self.name} needs {name} in {setting}_args.")
        return {
            name: self.arguments[name](f"{setting}_args.{name}", value)
            for name, value in arguments.items()
        }


def _awaits_two(make: Callable[..., Any], given: Mapping[str, Any]) -> bool:
    """Whether it is a loss already: a function that still needs the logits and the labels."""
    if not inspect.isfunction(make):
        return False
    first = list(inspect.signature(make).parameters.values())[:2]
    awaited = [p for p in first if p.default is p.empty and p.name not in given]
    return len(awaited) == 2 and all(p.kind < p.VAR_POSITIONAL for p in awaited)


def _number(allowed: Range) -> Check:
    return partial(checked_number, kind=float, allowed=allowed)


def _transition(name: str, value: Any) -> list[list[float]]:
    is_square = isinstance(value, list) and all(
        isinstance(row, list) and len(row) == len(value) for row in value
    )
    if is_square and value:
        rows = [[checked_number(name, entry, float, NOT_NEGATIVE) for entry in r] for r in value]
        if np.allclose(np.sum(rows, axis=1), 1, atol=0.02):
            return rows
    raise HpcgnnError(f"{name} must be a square matrix whose rows each sum to 1, not {value!r}.")


_LOSSES = [
    Component(name="cross_entropy"),
    Component(
        name="symmetric",
        target="hpcgnn.train.noise_losses:SymmetricCrossEntropy",
        arguments={"alpha": _number(NOT_NEGATIVE), "beta": _number(NOT_NEGATIVE)},
    ),
    Component(
        name="generalised",
        target="hpcgnn.train.noise_losses:GeneralisedCrossEntropy",
        arguments={"q": _number(UP_TO_ONE)},
    ),
    Component(
        name="forward",
        target="hpcgnn.train.noise_losses:ForwardCorrected",
        arguments={"transition": _transition},
        required=("transition",),
    ),
]

_METHODS = [
    Component(name="plain"),
    Component(
        name="forward",
        target="hpcgnn.learners.forward:ForwardCorrection",
        fits=2,
        needs_network=True,
    ),
    Component(name="robust", target="hpcgnn.learners.robust:Robust", fits=5),
]

COMPONENTS = {
    "loss": {record.name: record for record in _LOSSES},
    "method": {record.name: record for record in _METHODS},
}
"""By setting and value. Each setting has its arguments in a second one, such as `loss_args`."""


def lookup_component(setting: str, name: Any) -> Component:
    if isinstance(name, str) and ":" in name:
        return Component(name=name, target=name, is_plug_in=True)
    if isinstance(name, str) and "." in name:
        raise misnamed(name)
    if not isinstance(name, str) or name not in COMPONENTS[setting]:
        raise unknown_name(f"value of {setting},", str(name), COMPONENTS[setting])
    return COMPONENTS[setting][name]
