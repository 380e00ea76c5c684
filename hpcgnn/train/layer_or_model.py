"""Telling a layer, which is stacked, from a whole model, which is not. Both take two widths."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

import torch
from torch import nn

from hpcgnn.train.foreign_modules import construct
from hpcgnn.train.plug_ins import load
from hpcgnn.train.settings import Settings

_ENDINGS: dict[str, Literal["layer", "model"]] = {
    "Conv": "layer",
    "Layer": "layer",
    "Net": "model",
    "Network": "model",
    "Model": "model",
}
_NARROWEST = 8
"""A shorter axis of a weight more likely counts heads or hops than channels."""


class Guess(NamedTuple):
    use: Literal["layer", "model"]
    reason: str | None = None
    """None for PyG's own classes, of which there is no doubt."""


def guess_use(name: str, *, has_layer_args: bool) -> Guess:
    return _guess(name, load(name), has_layer_args)


def with_use_settled(name: str, settings: Settings) -> Settings:
    if settings.use_as != "auto":
        return settings
    return replace(settings, use_as=guess_use(name, has_layer_args=settings.layer_args != "{}").use)


def explain_use(name: str, settings: Settings) -> str | None:
    use, reason = guess_use(name, has_layer_args=settings.layer_args != "{}")
    if reason is None:
        return None
    if use == "layer":
        return (
            f"{name} is stacked as a layer, because {reason}. "
            "If it is a whole model, set use_as=model."
        )
    return (
        f"{name} is trained as a whole model, because {reason}. It takes model_args in place of "
        "hidden, dropout, norm and head. If it is one layer, set use_as=layer."
    )


@cache
def _guess(name: str, make: Callable[..., Any], has_layer_args: bool) -> Guess:
    homes = [base.__module__ for base in inspect.getmro(make)] if inspect.isclass(make) else [""]
    is_pyg_model = any(home.startswith("torch_geometric.nn.models.") for home in homes)
    if homes[0].startswith("torch_geometric."):
        return Guess("model" if is_pyg_model else "layer")
    if is_pyg_model:
        return Guess("model", "it derives from one of PyG's models")
    for ending, use in _ENDINGS.items():
        if name.endswith(ending):
            return Guess(use, f"its name ends in {ending}")
    if any(home.startswith("torch_geometric.nn.conv.") for home in homes):
        return Guess("layer", "it derives from MessagePassing")
    try:
        small, large = _axes(make, 11, 13), _axes(make, 1009, 101)
    except Exception:  # trying it with its arguments comes next, and reports any fault
        if has_layer_args:
            return Guess("layer", "it is given layer_args")
        return Guess("model", "nothing marks it as a layer")
    if any(one == other >= _NARROWEST for one, other in zip(small, large, strict=False)):
        return Guess("model", "it has a hidden width of its own")
    return Guess("layer", "it has no hidden width of its own")


def _axes(make: Callable[..., Any], inputs: int, outputs: int) -> list[int]:
    with torch.random.fork_rng(devices=[]):
        weights = construct(make, inputs, outputs, {}).parameters()
    return [axis for w in weights if not nn.parameter.is_lazy(w) for axis in w.shape]
