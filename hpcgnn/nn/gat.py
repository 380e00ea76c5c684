import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import propagates_first
from hpcgnn.nn.linear import Linear, Rows, add_bias
from hpcgnn.nn.operators import neighbours_and_self

_NEGATIVE_SLOPE = 0.2


class GATConv(nn.Module):
    """x'ᵢ = Σⱼ αᵢⱼ hⱼ + b over i and its neighbours, from [nodes, in] to [nodes, out].

    h = X Wᵀ and αᵢ = softmaxⱼ LeakyReLU(a_src·hⱼ + a_dst·hᵢ). Each head has out / heads of the
    channels, and an edge carries one number a head.
    """

    def __init__(self, in_channels: int, out_channels: int, heads: int = 1) -> None:
        super().__init__()
        self.head_width = out_channels // heads
        bound = (6 / (heads + self.head_width)) ** 0.5
        self.lin = Linear(in_channels, out_channels, glorot=True)
        self.att_src = nn.Parameter(torch.empty(1, heads, self.head_width).uniform_(-bound, bound))
        self.att_dst = nn.Parameter(torch.empty(1, heads, self.head_width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        attention = torch.stack([self.att_src[0], self.att_dst[0]], dim=-1)
        has_one_head = len(attention) == 1
        if has_one_head and isinstance(x, Tensor) and propagates_first(x, graph, self.head_width):
            # Σⱼ αᵢⱼ W xⱼ = W Σⱼ αᵢⱼ xⱼ, and a·hⱼ = (Wᵀ a)·xⱼ.
            mean = _attend(x, self.lin.weight.t() @ attention[0], graph)
            return add_bias(self.lin(mean), self.bias)
        h = graph.once(self.lin, lambda _: self.lin(x))
        if has_one_head:
            return add_bias(_attend(h, attention[0], graph), self.bias)
        heads = zip(h.split(self.head_width, dim=1), attention, strict=True)
        return add_bias(torch.cat([_attend(*head, graph) for head in heads], dim=1), self.bias)


def _attend(h: Tensor, attention: Tensor, graph: GraphContext) -> Tensor:
    source, target = (h @ attention.to(h.dtype)).to(attention.dtype).t().contiguous()
    scores = graph.edge_sums(neighbours_and_self, source=source, target=target)
    alpha = graph.neighbour_softmax(neighbours_and_self, leaky_relu(scores, _NEGATIVE_SLOPE))
    return graph.propagate(neighbours_and_self, h, alpha)
