import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import GraphFilter
from hpcgnn.nn.linear import Epilogue, Linear, Rows
from hpcgnn.nn.operators import scaled_laplacian


class ChebConv(nn.Module):
    """Defferrard, Bresson and Vandergheynst, "Convolutional Neural Networks on Graphs with Fast
    Localized Spectral Filtering", 2016.

    X' = Σₖ₌₀ᴷ⁻¹ Tₖ(L) X Wₖᵀ + b, from [nodes, in_channels] to [nodes, out_channels]. Tₖ are the
    Chebyshev polynomials, L is the scaled Laplacian, and `k` is K, the number of terms.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 3) -> None:
        super().__init__()
        self.lins = nn.ModuleList(Linear(in_channels, out_channels, glorot=True) for _ in range(k))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.filter = GraphFilter(scaled_laplacian, chebyshev=True)

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        return epilogue(self.filter(x, graph, self.lins), self.bias)
