import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import GraphFilter
from hpcgnn.nn.linear import Epilogue, Linear, Rows
from hpcgnn.nn.operators import normalised


class TAGConv(nn.Module):
    """Du et al., "Topology Adaptive Graph Convolutional Networks", 2017.

    X' = Σₖ₌₀ᴷ Sᵏ X Wₖᵀ + b with S = D^-½ A D^-½, from [nodes, in_channels] to
    [nodes, out_channels]. `k` is K, the number of hops.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 3) -> None:
        super().__init__()
        self.lins = nn.ModuleList(Linear(in_channels, out_channels) for _ in range(k + 1))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.filter = GraphFilter(normalised)

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        return epilogue(self.filter(x, graph, self.lins), self.bias)
