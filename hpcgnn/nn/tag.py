import torch
from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import GraphFilter
from hpcgnn.nn.linear import Linear, Rows
from hpcgnn.nn.operators import normalised


class TAGConv(nn.Module):
    """X' = Σₖ₌₀ᴷ Sᵏ X Wₖᵀ + b with S = D^-½ A D^-½, from [nodes, in] to [nodes, out]."""

    def __init__(self, in_channels: int, out_channels: int, k: int = 3) -> None:
        super().__init__()
        self.lins = nn.ModuleList(Linear(in_channels, out_channels) for _ in range(k + 1))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.filter = GraphFilter(normalised)

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        return self.filter(x, graph, self.lins, self.bias)
