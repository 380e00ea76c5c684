from functools import partial

from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Epilogue, Linear, Rows
from hpcgnn.nn.operators import normalised_with_self

_TELEPORT = 0.1


class APPNPConv(nn.Module):
    """Gasteiger, Bojchevski and Günnemann, "Predict then Propagate: Graph Neural Networks meet
    Personalized PageRank", 2019.

    Z₀ = H = X Wᵀ + b and Zₖ = (1 − α) S Zₖ₋₁ + α H, from [nodes, in_channels] to
    [nodes, out_channels], with S = D^-½ (A + I) D^-½ and α = 0.1. `k` is the number of steps. The
    model's hidden layers take none, so they form an MLP, and its last layer spreads the logits.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 10) -> None:
        super().__init__()
        self.lin, self.k = Linear(in_channels, out_channels, bias=True), k

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        if not self.k:
            return self.lin(graph.targets(x), epilogue)
        return epilogue(graph.targets(graph.once(self, partial(self._propagate, x))), None)

    def _propagate(self, x: Rows, graph: GraphContext) -> Tensor:
        z = h = self.lin(x)
        for _ in range(self.k):
            z = graph.propagate(normalised_with_self, z).lerp(h, _TELEPORT)
        return z
