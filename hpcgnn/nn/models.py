"""A node classifier is an encoder, which sees the graph, and a head, which sees single nodes."""

from functools import partial

from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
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

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        dropout = graph.dropout(self.dropout, layer=0) if self.training else None
        return self.output(self.hidden(x, partial(activate, relu=True, dropout=dropout)))


class LinearHead(nn.Module):
    def __init__(self, in_channels: int, classes: int) -> None:
        super().__init__()
        self.output = Linear(in_channels, classes, bias=True)

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        return self.output(x)


class NoHead(nn.Module):
    """For an encoder that ends in the logits."""

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        return dense(x)


class NodeClassifier(nn.Module):
    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, x: Rows, graph: GraphContext) -> Tensor:
        """[targets, classes] logits, from the features of all nodes."""
        if graph.rows_a_block:
            return self.encoder.in_blocks(x, graph, self.head)
        return self.head(self.encoder(x, graph), graph)
