import torch
from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Linear, Rows, add_bias
from hpcgnn.nn.operators import scaled_laplacian


class ChebConv(nn.Module):
    """X' = Σₖ₌₀ᴷ⁻¹ Tₖ(L) X Wₖᵀ + b, from [nodes, in] to [nodes, out].

    Tₖ are the Chebyshev polynomials and L the scaled Laplacian. Clenshaw's recurrence,
    Bₖ = X Wₖᵀ + 2 L Bₖ₊₁ − Bₖ₊₂ with L for 2 L at k = 0, projects before it propagates.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 3) -> None:
        super().__init__()
        self.lins = nn.ModuleList(Linear(in_channels, out_channels, glorot=True) for _ in range(k))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        current, previous = self.lins[-1](x), None
        for k in reversed(range(len(self.lins) - 1)):
            spread = graph.propagate(scaled_laplacian, current)
            term = self.lins[k](x).add_(spread, alpha=2 if k else 1)
            current, previous = term if previous is None else term.sub_(previous), current
        return add_bias(current, self.bias)
