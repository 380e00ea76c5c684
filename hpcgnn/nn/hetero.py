from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Epilogue, Rows


class HeteroConv(nn.Module):
    """Schlichtkrull et al., "Modeling Relational Data with Graph Convolutional Networks", 2018.

    X' = Σᵣ convᵣ(X, Aᵣ), where each of `convs` sees the edges of one relation, as in PyG's layer
    of this name. Over SAGE layers it is the paper's R-GCN.
    """

    def __init__(self, convs: Iterable[nn.Module]) -> None:
        super().__init__()
        self.convs = nn.ModuleList(convs)

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        each = (conv(x, graph.along(relation)) for relation, conv in enumerate(self.convs))
        return epilogue(reduce(torch.add, each), None)
