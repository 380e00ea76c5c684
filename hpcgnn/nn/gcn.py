import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import GraphFilter
from hpcgnn.nn.linear import Epilogue, Linear, Rows
from hpcgnn.nn.operators import normalised_with_self


class GCNConv(nn.Module):
    """Kipf and Welling, "Semi-Supervised Classification with Graph Convolutional Networks", 2017.

    X' = D^-½ (A + I) D^-½ X Wᵀ + b, from [nodes, in_channels] to [nodes, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = Linear(in_channels, out_channels, glorot=True)
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.filter = GraphFilter(normalised_with_self)

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        return epilogue(self.filter(x, graph, [None, self.lin]), self.bias)
