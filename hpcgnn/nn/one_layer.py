from functools import partial

import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Epilogue, Linear, Rows
from hpcgnn.nn.operators import neighbours_and_self


class OneLayerConv(nn.Module):
    """Sejan et al., "Graph Convolutional Network Design for Node Classification Accuracy
    Improvement", 2023.

    H = (c₀ I + c₁ (I + A)) X Wᵀ + b with c = softmax(q), from [nodes, in_channels] to
    [nodes, out_channels]. A is not normalised. The paper's sigmoid is part of the loss.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = Linear(in_channels, out_channels, glorot=True)
        self.q = nn.Parameter(torch.zeros(2))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        return epilogue(graph.targets(graph.once(self, partial(self._mix, x))), self.bias)

    def _mix(self, x: Rows, graph: GraphContext) -> Tensor:
        h = self.lin(x)
        own, shared = self.q.softmax(dim=0)
        return own * h + shared * graph.propagate(neighbours_and_self, h)
