"""Making a plug-in's layers, and finding out early whether they fit."""

import inspect
import json
import sys
import tempfile
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

import torch
from torch import Tensor, nn

from hpcgnn.errors import HpcgnnError
from hpcgnn.train.plug_ins import described, load

_CONTRACT = (
    "A layer is made as Layer(in_channels, out_channels, **layer_args), is called as "
    "layer(x, edge_index), and returns [nodes, out_channels]."
)


def make_layer(
    name: str, layer_args: str, inputs: int, outputs: int, *, is_logits: bool = False
) -> nn.Module:
    """Heads that PyG would concatenate share the width, or are averaged into the logits."""
    layer, arguments = load(name, Path.cwd()), json.loads(layer_args)
    concat = inspect.signature(layer).parameters.get("concat")
    heads = arguments.get("heads", 1)
    if concat and arguments.get("concat", concat.default) is True and heads != 1:
        if is_logits:
            arguments["concat"] = False
        elif outputs % heads:
            raise HpcgnnError(f"heads={heads} of {name} must divide the width {outputs}.")
        else:
            outputs //= heads
    known = set(sys.modules)
    try:
        return layer(inputs, outputs, **arguments)
    finally:
        _remove_generated_sources(sys.modules.keys() - known)


def _remove_generated_sources(modules: set[str]) -> None:
    """PyG writes a module for each layer class into the temp folder, and never removes it."""
    for name in modules:
        if name.endswith(("_propagate", "_edge_updater")):
            source = Path(sys.modules[name].__file__ or "")
            if source.parent == Path(tempfile.gettempdir()):
                for path in (source, Path(cache_from_source(source))):
                    path.unlink(missing_ok=True)


@cache
def try_layer(name: str, layer_args: str, width: int | None) -> None:
    """Run it on a ring of ten nodes. Without a width, take one that suits any number of heads."""
    ring = torch.arange(10)
    try:
        width = width or 16 * int(json.loads(layer_args).get("heads", 1))
        with torch.random.fork_rng(devices=[]):
            layer = make_layer(name, layer_args, 12, width)
            out = layer(torch.rand(10, 12), torch.stack([ring, ring.roll(1)]))
    except HpcgnnError:
        raise
    except Exception as error:
        raise HpcgnnError(f"The layer {name} failed: {described(error)}. {_CONTRACT}") from error
    shape = list(out.shape) if isinstance(out, Tensor) else type(out).__name__
    if not isinstance(layer, nn.Module) or shape != [10, width]:
        raise HpcgnnError(f"The layer {name} gave {shape} in place of {[10, width]}. {_CONTRACT}")
