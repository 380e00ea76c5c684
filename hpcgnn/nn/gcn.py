import torch
from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import GraphFilter
from hpcgnn.nn.linear import Linear, Rows
from hpcgnn.nn.operators import normalised_with_self


class GCNConv(nn.Module):
    """X' = D^-½ (A + I) D^-½ X Wᵀ + b, from [nodes, in] to [nodes, out]."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = Linear(in_channels, out_channels, glorot=True)
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.filter = GraphFilter(normalised_with_self)

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        return self.filter(x, graph, [None, self.lin], self.bias)
