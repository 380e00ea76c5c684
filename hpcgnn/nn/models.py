"""A node classifier is an encoder, which sees the graph, and a head, which sees single nodes.

A head takes the nodes that it is asked about, and spends nothing on the others.
"""

from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.encoder import Encoder
from hpcgnn.nn.linear import Linear, Rows, dense


class MLPHead(nn.Module):
    """Linear, ReLU, dropout, Linear."""

    def __init__(self, in_channels: int, hidden: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.hidden = Linear(in_channels, hidden, bias=True)
        self.output = Linear(hidden, classes, bias=True)
        self.dropout = dropout

    def forward(self, x: Rows, graph: GraphContext, rows: Tensor) -> Tensor:
        hidden = _on_rows(self.hidden, x, rows).relu_()
        if self.training:
            hidden = graph.dropout(hidden, self.dropout, layer=0, rows=rows)
        return self.output(hidden)


class LinearHead(nn.Module):
    def __init__(self, in_channels: int, classes: int) -> None:
        super().__init__()
        self.output = Linear(in_channels, classes, bias=True)

    def forward(self, x: Rows, graph: GraphContext, rows: Tensor) -> Tensor:
        return _on_rows(self.output, x, rows)


class NoHead(nn.Module):
    """For an encoder that ends in the logits."""

    def forward(self, x: Rows, graph: GraphContext, rows: Tensor) -> Tensor:
        return dense(x).index_select(0, rows)


class NodeClassifier(nn.Module):
    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        """[nodes, classes] logits."""
        return self.head(self.encoder(x, graph), graph, graph.nodes)


def _on_rows(linear: Linear, x: Rows, rows: Tensor) -> Tensor:
    if isinstance(x, Tensor):
        return linear(x.index_select(0, rows))
    return linear(x).index_select(0, rows)
