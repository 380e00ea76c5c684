from functools import partial

import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.kernels.dense_product import dense_product
from hpcgnn.kernels.padding import resized
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.filters import propagates_first
from hpcgnn.nn.linear import Epilogue, Linear, Rows
from hpcgnn.nn.operators import neighbours_and_self


class GATConv(nn.Module):
    """Veličković et al., "Graph Attention Networks", 2018.

    x'ᵢ = Σⱼ αᵢⱼ hⱼ + b over i and its neighbours, from [nodes, in_channels] to
    [nodes, out_channels], with h = X Wᵀ and αᵢ = softmaxⱼ LeakyReLU(a_src·hⱼ + a_dst·hᵢ). The
    `heads` share the output channels equally.
    """

    def __init__(self, in_channels: int, out_channels: int, heads: int = 1) -> None:
        super().__init__()
        self.head_width = out_channels // heads
        bound = (6 / (heads + self.head_width)) ** 0.5
        self.lin = Linear(in_channels, out_channels, glorot=True)
        self.att_src = nn.Parameter(torch.empty(1, heads, self.head_width).uniform_(-bound, bound))
        self.att_dst = nn.Parameter(torch.empty(1, heads, self.head_width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        if graph.is_block:  # each block would weigh all nodes' messages again
            return epilogue(graph.targets(graph.once(self, partial(self, x))), None)
        weight, has_one_head = self.lin.weight, self.att_src.shape[1] == 1
        width = graph.width(self.head_width)
        attention = torch.stack([self.att_src, self.att_dst], dim=-1).squeeze(0)
        attention = resized(attention, width, graph.width(2)).to(x.dtype)
        if has_one_head and isinstance(x, Tensor) and propagates_first(x, graph, width):
            # Σⱼ αᵢⱼ W xⱼ = W Σⱼ αᵢⱼ xⱼ, and a·hⱼ = (Wᵀ a)·xⱼ.
            # Raw features can be large, and the softmax magnifies the rounding of their scores.
            is_narrow = x.dtype == torch.float32 and x.shape[1] < width
            exact = torch.float64 if is_narrow else x.dtype
            mean = _attend(x, weight.t().to(exact) @ attention.squeeze(0).to(exact), graph)
            return epilogue(self.lin(mean), self.bias)
        h = graph.once(self.lin, lambda _: self.lin(x))
        if has_one_head:
            return epilogue(_attend(h, attention.squeeze(0), graph), self.bias)
        heads = [
            _attend(resized(head, width), vectors, graph)[:, : self.head_width]
            for head, vectors in zip(h.split(self.head_width, dim=1), attention, strict=False)
        ]
        return epilogue(resized(torch.cat(heads, dim=1), h.shape[1]), self.bias)


def _attend(h: Tensor, attention: Tensor, graph: GraphContext) -> Tensor:
    source, target = dense_product(h.to(attention.dtype), attention)[:, :2].t().contiguous().float()
    return graph.attend(neighbours_and_self, h, source=source, target=target)
