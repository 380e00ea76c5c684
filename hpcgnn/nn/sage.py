from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import GraphFilter
from hpcgnn.nn.linear import Epilogue, Linear, Rows
from hpcgnn.nn.operators import neighbour_mean


class SAGEConv(nn.Module):
    """Hamilton, Ying and Leskovec, "Inductive Representation Learning on Large Graphs", 2017.

    x'ᵢ = Wₗ meanⱼ xⱼ + b + Wᵣ xᵢ, from [nodes, in_channels] to [nodes, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin_l = Linear(in_channels, out_channels, bias=True)
        self.lin_r = Linear(in_channels, out_channels)
        self.filter = GraphFilter(neighbour_mean)

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        return epilogue(self.filter(x, graph, [self.lin_r, self.lin_l]), self.lin_l.bias)
