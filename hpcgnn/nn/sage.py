from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import GraphFilter
from hpcgnn.nn.linear import Linear, Rows
from hpcgnn.nn.operators import neighbour_mean


class SAGEConv(nn.Module):
    """x'ᵢ = Wₗ meanⱼ xⱼ + b + Wᵣ xᵢ, from [nodes, in] to [nodes, out]."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin_l = Linear(in_channels, out_channels, bias=True)
        self.lin_r = Linear(in_channels, out_channels)
        self.filter = GraphFilter(neighbour_mean)

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        return self.filter(x, graph, [self.lin_r, self.lin_l], self.lin_l.bias)
