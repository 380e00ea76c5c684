"""Making a plug-in's layers or its whole model, by what their signatures ask for."""

import inspect
import json
import sys
import tempfile
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from hpcgnn.data.graph import Graph, as_dense
from hpcgnn.errors import HpcgnnError
from hpcgnn.nn.foreign import ForeignEncoder, SameWidth
from hpcgnn.train.foreign_edges import GRAPH_ARGUMENTS, attribute_count, edge_tensors, ring_like
from hpcgnn.train.plug_ins import load
from hpcgnn.train.settings import Settings

_PAPERS_ARGUMENTS = {"GCN2Conv": {"alpha": 0.1, "theta": 0.5}}
"""Where PyG has no default, or not its paper's."""


class Unsuitable(HpcgnnError):
    """Settings that do not go together. A search draws others."""


class ForeignModules:
    """Makes the modules of one encoder, from the first to the last."""

    def __init__(self, name: str, settings: Settings, graph: Graph) -> None:
        self._name, self._graph, self._class = name, graph, load(name)
        self._parameters = inspect.signature(self._class).parameters
        self._is_model = settings.use_as == "model"
        self._widths: list[int] = []
        given = json.loads(settings.model_args if self._is_model else settings.layer_args)
        self._arguments = self._defaults(settings) | self._of_graph(given) | given

    def make(self, inputs: int, outputs: int, is_logits: bool) -> nn.Module:
        self._widths.append(outputs)
        if self._is_model:
            return construct(self._class, inputs, outputs, self._arguments)
        takes_widths = {"in_channels", "out_channels"} <= self._parameters.keys()
        if takes_widths or not _is_pygs(getattr(self._class, "__init__", None)):
            return self._with_heads(inputs, outputs, is_logits)
        if "nn" in self._parameters:
            hidden = inputs if is_logits else outputs
            mlp = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
            return _called(self._class, mlp, **self._arguments)
        return self._of_one_width(inputs, outputs)

    def finished(self, encoder: ForeignEncoder) -> ForeignEncoder:
        """The encoder of these modules, with the graph's edges and no weight left lazy."""
        first = encoder.convs[0]
        module = first.conv if isinstance(first, SameWidth) else first
        call = _Call.of(module, self._graph, has_edge_dim="edge_dim" in self._arguments)
        if any(map(nn.parameter.is_lazy, encoder.state_dict(keep_vars=True).values())):
            _materialise(encoder, call, self._graph)
        encoder.bind(call, edge_tensors(self._graph, call.keywords))
        return encoder

    def _defaults(self, settings: Settings) -> dict[str, Any]:
        """PyG's own models take their size from the settings, as the built-in ones do."""
        if not self._is_model or ":" in self._name:
            return _PAPERS_ARGUMENTS.get(self._name, {})
        sizes = {"hidden_channels": settings.hidden[0], "num_layers": len(settings.hidden)}
        values = sizes | {"dropout": settings.dropout}
        return {name: value for name, value in values.items() if name in self._parameters}

    def _of_graph(self, given: Mapping[str, Any]) -> dict[str, Any]:
        graph = self._graph
        names = {name for name, p in self._parameters.items() if p.default is p.empty}
        if graph.edge_type_names and "num_relations" in self._parameters:
            names.add("num_relations")
        passes_on = getattr(self._class, "supports_edge_attr", False)
        wants_attributes = attribute_count(graph) or self._class.__name__ == "GINEConv"
        if wants_attributes and ("edge_dim" in self._parameters or passes_on):
            names.add("edge_dim")
        if "deg" not in self._parameters and self._class.__name__ == "PNA":
            names.add("deg")
        for name in given.keys() & {"edge_dim", "num_relations"}:
            if given[name] != (value := GRAPH_ARGUMENTS[name](graph)):
                raise HpcgnnError(
                    f"{self._name} has {name}={given[name]}, but the graph's edges need {value}. "
                    f"Leave {name} out, and it follows the graph."
                )
        return {name: GRAPH_ARGUMENTS[name](graph) for name in GRAPH_ARGUMENTS.keys() & names}

    def _with_heads(self, inputs: int, outputs: int, is_logits: bool) -> nn.Module:
        """Heads that PyG would concatenate share the width, or are averaged into the logits."""
        arguments, concat = dict(self._arguments), self._parameters.get("concat")
        heads = arguments.get("heads", 1)
        if concat and arguments.get("concat", concat.default) is True and heads != 1:
            if is_logits:
                arguments["concat"] = False
            elif outputs % heads:
                raise Unsuitable(f"heads={heads} of {self._name} must divide the width {outputs}.")
            else:
                outputs //= heads
        return construct(self._class, inputs, outputs, arguments)

    def _of_one_width(self, inputs: int, outputs: int) -> nn.Module:
        depth = len(self._widths)
        width = outputs if depth == 1 else inputs
        forward = inspect.signature(cast("type[nn.Module]", self._class).forward)
        if "x_0" in forward.parameters and width != self._widths[0]:
            raise Unsuitable(f"{self._name} needs the same width in each layer but the last.")
        own = {"channels": width, "out_channels": width, "layer": depth}
        own = {name: value for name, value in own.items() if name in self._parameters}
        return SameWidth(_called(self._class, **own | self._arguments), inputs, width, outputs)


def construct(
    make: Callable[..., Any], inputs: int, outputs: int, arguments: Mapping[str, Any]
) -> nn.Module:
    """The widths go to the parameters with PyG's names, or else to the first two that are free."""
    parameters = inspect.signature(make).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    free = [name for name in names if name not in arguments]
    if {"in_channels", "out_channels"} <= set(free):
        return _called(make, in_channels=inputs, out_channels=outputs, **arguments)
    if len(free) < 2 or free[:2] == names[:2]:
        return _called(make, inputs, outputs, **arguments)
    return _called(make, **{free[0]: inputs, free[1]: outputs}, **arguments)


def _called(make: Callable[..., Any], /, *positional: Any, **arguments: Any) -> nn.Module:
    known = set(sys.modules)
    try:
        module = make(*positional, **arguments)
    finally:
        _remove_generated_sources(sys.modules.keys() - known)
    if not isinstance(module, nn.Module):
        raise TypeError(f"it made a {type(module).__name__}, which is no torch.nn.Module")
    return module.float()  # weights that began as numpy's arrays are float64


def _remove_generated_sources(modules: set[str]) -> None:
    """PyG writes a module for each layer class into the temp folder, and never removes it."""
    for name in modules:
        if name.endswith(("_propagate", "_edge_updater")):
            source = Path(sys.modules[name].__file__ or "")
            if source.parent == Path(tempfile.gettempdir()):
                for path in (source, Path(cache_from_source(source))):
                    path.unlink(missing_ok=True)


def _is_pygs(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").startswith("torch_geometric.")


@dataclass(frozen=True)
class _Call:
    keywords: tuple[str, ...]
    """What `forward` takes by name."""
    edges_follow: bool
    """Whether `edge_index` is its second argument, under whatever name."""
    takes_data: bool

    @classmethod
    def of(cls, module: nn.Module, graph: Graph, *, has_edge_dim: bool) -> Self:
        """An optional argument is passed only if the graph has it."""
        parameters = inspect.signature(module.forward).parameters
        is_offered = {
            "x_0": True,
            "edge_index": True,
            "edge_weight": graph.edge_weight is not None,
            "edge_type": graph.edge_type is not None or hasattr(module, "num_relations"),
            # Without `edge_dim`, PyG's layers would add it to their messages as it is.
            "edge_attr": has_edge_dim or (attribute_count(graph) and not _is_pygs(module.forward)),
        }
        if list(parameters) == ["data"]:
            return cls(tuple(k for k in is_offered if is_offered[k] and k != "x_0"), False, True)
        keywords = tuple(
            name
            for name, parameter in parameters.items()
            if name in is_offered and (is_offered[name] or parameter.default is parameter.empty)
        )
        is_open = len(parameters) > 1 or any(
            p.kind is p.VAR_POSITIONAL for p in parameters.values()
        )
        return cls(keywords, is_open and "edge_index" not in keywords, False)

    def __call__(self, module: nn.Module, x: Tensor, given: Mapping[str, Tensor]) -> Tensor:
        arguments = {name: given[name].clone() for name in self.keywords}
        if self.takes_data:
            from torch_geometric.data import Data

            return module(Data(x=x, **arguments))
        if self.edges_follow:
            return module(x, given["edge_index"].clone(), **arguments)
        return module(x, **arguments)


@torch.no_grad()
def _materialise(encoder: ForeignEncoder, call: _Call, graph: Graph) -> None:
    """Lazy weights get their shapes in a copy, so that no layer caches the wrong graph."""
    ring, copy = ring_like(graph.size, encoder.widths[0]), deepcopy(encoder).eval()
    copy.bind(call, edge_tensors(ring, call.keywords))
    x = torch.from_numpy(as_dense(ring.features))
    for layer in range(len(copy.convs)):
        x = copy.run_layer(layer, x, copy.edges)
    for name, tensor in (state := copy.state_dict(keep_vars=True)).items():
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"its lazy weight {name} is never used, so it has no shape")
    encoder.load_state_dict(state)
