"""An encoder of layers that were written for PyG, and know nothing of the graph context."""

import torch
from torch import Tensor

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.encoder import Encoder
from hpcgnn.nn.linear import Epilogue, Rows
from hpcgnn.nn.operators import neighbours


class ForeignEncoder(Encoder):
    """Each conv is called as `conv(x, edge_index)` on the whole graph, with dense rows."""

    def _convolve(self, layer: int, x: Rows, graph: GraphContext, epilogue: Epilogue) -> Tensor:
        whole, device = graph.whole, graph.device
        # The layer may change its arguments in place, and the input is the cached graph's own.
        rows = x.clone() if isinstance(x, Tensor) else x.to_dense()
        edges = whole.edges(neighbours)
        edge_index = whole.constant(
            "edge index", lambda: torch.stack([edges.columns, edges.rows]).long()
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
            out = self.convs[layer](rows, edge_index.clone())
        # A copy, since the encoder goes on in place and the layer's backward pass may need this.
        return epilogue(graph.targets(out).to(graph.dtype, copy=True), None)

    def _has_two_modes(self, layer: int) -> bool:
        return True
