from functools import partial

import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Epilogue, Linear, Rows, dense

_EXPANSION = 2


class GENConv(nn.Module):
    """Li et al., "DeeperGCN: All You Need to Train Deeper GCNs", 2020.

    x'ᵢ = MLP(xᵢ + Σⱼ softmaxⱼ(t·mⱼ) mⱼ) with m = ReLU(x) + ε, from [nodes, in_channels] to
    [nodes, out_channels]. The MLP is Linear, batch norm, ReLU, Linear. Where the widths differ,
    sources and targets are each projected first. t is 1 unless `learn_t` is set.
    """

    def __init__(self, in_channels: int, out_channels: int, learn_t: bool = False) -> None:
        super().__init__()
        self.channels, self.projects = out_channels, in_channels != out_channels
        if self.projects:
            self.lin_src = Linear(in_channels, out_channels)
            self.lin_dst = Linear(in_channels, out_channels)
        self.aggr_module = nn.ParameterDict({"t": torch.ones(1)} if learn_t else {})
        inner = _EXPANSION * out_channels
        # The keys are the positions in PyG's MLP, which also counts ReLU and dropout.
        self.mlp = nn.ModuleDict(
            {
                "0": Linear(out_channels, inner),
                "1": nn.BatchNorm1d(inner),
                "4": Linear(inner, out_channels),
            }
        )

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        if graph.is_block:  # each block would weigh all nodes' messages again
            return epilogue(graph.targets(graph.once(self, partial(self, x))), None)
        expand, norm, contract = self.mlp.values()
        assert isinstance(norm, nn.BatchNorm1d)
        inner = graph.batch_norm_relu(norm, lambda view: expand(self._combine(x, view)))
        return contract(inner, epilogue)

    def _combine(self, x: Rows, graph: GraphContext) -> Tensor:
        if self.projects:
            source, target = self.lin_src(x), self.lin_dst(graph.targets(x))
        else:
            source = dense(x)
            target = graph.targets(source)
        return graph.softmax_aggregate(source, self.aggr_module.get("t"), self.channels) + target
