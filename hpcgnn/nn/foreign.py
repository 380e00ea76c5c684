"""An encoder of modules that were written for PyG, and know nothing of the graph context."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.encoder import Encoder
from hpcgnn.nn.linear import Epilogue, Rows

type Call = Callable[[nn.Module, Tensor, Mapping[str, Tensor]], Tensor]
"""Calls a module with rows, and with what it takes of the edges' tensors and of `x_0`."""


class SameWidth(nn.Module):
    """A layer that cannot change the width, between linear maps that do."""

    def __init__(self, conv: nn.Module, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.before = nn.Identity() if inputs == width else nn.Linear(inputs, width)
        self.conv = conv
        self.after = nn.Identity() if width == outputs else nn.Linear(width, outputs)


class ForeignEncoder(Encoder):
    """Each conv is called on the whole graph, with dense rows. A whole model is a single conv."""

    call: Call
    edges: Mapping[str, Tensor]
    """On the CPU, under the names that PyG gives them."""
    _first_input: Tensor

    def bind(self, call: Call, edges: Mapping[str, Tensor]) -> None:
        self.call, self.edges = call, edges

    def run_layer(self, layer: int, x: Tensor, edges: Mapping[str, Tensor]) -> Tensor:
        conv = self.convs[layer]
        if isinstance(conv, SameWidth):
            x = conv.before(x)
        if layer == 0:
            self._first_input = x
        given = {**edges, "x_0": self._first_input}
        if layer == len(self.convs) - 1:
            del self._first_input
        if isinstance(conv, SameWidth):
            out = conv.after(self.call(conv.conv, x, given))
        else:
            out = self.call(conv, x, given)
        shape = list(out.shape) if isinstance(out, Tensor) else f"a {type(out).__name__}"
        if shape != (wanted := [len(x), self.widths[layer + 1]]):
            raise ValueError(f"it gave {shape} in place of {wanted}")
        return out

    def _convolve(self, layer: int, x: Rows, graph: GraphContext, epilogue: Epilogue) -> Tensor:
        device = graph.device
        # The layer may change its arguments in place, and the input is the cached graph's own.
        rows = x.clone() if isinstance(x, Tensor) else x.to_dense()
        edges = graph.whole.constant(
            "edges for PyG", lambda: {name: t.to(device) for name, t in self.edges.items()}
        )
        # Whatever the layer draws at random is keyed as our own dropout is, so runs can resume.
        generator = torch.default_generator
        if device.type == "cuda":
            generator = torch.cuda.default_generators[rows.device.index]
        with (
            torch.random.fork_rng(devices=[rows.device] if device.type == "cuda" else []),
            torch.autocast(device.type, torch.bfloat16, enabled=graph.dtype == torch.bfloat16),
        ):
            generator.manual_seed(int(graph.keys.of(layer, 1)))
            out = self.run_layer(layer, rows, edges)
        # A copy, since the encoder goes on in place and the layer's backward pass may need this.
        return epilogue(graph.targets(out).to(graph.dtype, copy=True), None)

    def _has_two_modes(self, layer: int) -> bool:
        return True
