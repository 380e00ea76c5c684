import torch
from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import GraphFilter
from hpcgnn.nn.linear import Linear, Rows
from hpcgnn.nn.operators import scaled_laplacian


class ChebConv(nn.Module):
    """X' = Σₖ₌₀ᴷ⁻¹ Tₖ(L) X Wₖᵀ + b, from [nodes, in] to [nodes, out].

    Tₖ are the Chebyshev polynomials and L the scaled Laplacian.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 3) -> None:
        super().__init__()
        self.lins = nn.ModuleList(Linear(in_channels, out_channels, glorot=True) for _ in range(k))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.filter = GraphFilter(scaled_laplacian, chebyshev=True)

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        return self.filter(x, graph, self.lins, self.bias)
