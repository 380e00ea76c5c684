import torch
from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Linear, Rows, dense

_EPSILON = 1e-7
_EXPANSION = 2


class GENConv(nn.Module):
    """x'ᵢ = MLP(xᵢ + Σⱼ softmaxⱼ(t·mⱼ) mⱼ) with m = ReLU(x) + ε, from [nodes, in] to [nodes, out].

    The MLP is Linear, batch norm, ReLU, Linear. Where the widths differ, sources and targets are
    each projected first. t is 1 unless it is learned.
    """

    def __init__(self, in_channels: int, out_channels: int, learn_t: bool = False) -> None:
        super().__init__()
        self.projects = in_channels != out_channels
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

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        expand, norm, contract = self.mlp.values()
        assert isinstance(norm, nn.BatchNorm1d)
        return contract(graph.batch_norm(norm, lambda view: expand(self._combine(x, view))).relu_())

    def _combine(self, x: Rows, graph: GraphContext) -> Tensor:
        if self.projects:
            source, target = self.lin_src(x), self.lin_dst(graph.targets(x))
        else:
            source = dense(x)
            target = graph.targets(source)
        messages = source.relu() + _EPSILON
        return graph.softmax_aggregate(messages, self.aggr_module.get("t")) + target
