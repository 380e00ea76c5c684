import torch
from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Linear, Rows, add_bias
from hpcgnn.nn.operators import normalised


class TAGConv(nn.Module):
    """X' = Σₖ₌₀ᴷ Sᵏ X Wₖᵀ + b with S = D^-½ A D^-½, from [nodes, in] to [nodes, out].

    Horner's rule projects before it propagates, so a sparse X stays sparse.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 3) -> None:
        super().__init__()
        self.lins = nn.ModuleList(Linear(in_channels, out_channels) for _ in range(k + 1))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        highest, *lower = reversed(self.lins)
        out = highest(x)
        for lin in lower:
            out = graph.propagate(normalised, out).add_(lin(x))
        return add_bias(out, self.bias)
