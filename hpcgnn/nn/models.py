"""A node classifier is an encoder, which sees the graph, and a head, which sees single nodes."""

from collections.abc import Sequence

from torch import Tensor, nn

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Linear, Rows, dense

_HEAD_DROPOUT_LAYER = 0


class Encoder(nn.Module):
    """Graph layers, each followed by ReLU. With `ends_in_logits`, the last one stands bare."""

    def __init__(self, convs: Sequence[nn.Module], *, ends_in_logits: bool) -> None:
        super().__init__()
        self.convs = nn.ModuleList(convs)
        self.hidden_layers = len(convs) - ends_in_logits

    @property
    def is_same_in_evaluation(self) -> bool:
        """Whether one pass can serve both training and validation."""
        return not any(isinstance(module, nn.BatchNorm1d) for module in self.modules())

    def forward(self, x: Rows, graph: GraphContext) -> Rows:
        for layer, conv in enumerate(self.convs):
            out = conv(x, graph)
            x = out.relu_() if layer < self.hidden_layers else out
        return x


class MLPHead(nn.Module):
    """Linear, ReLU, dropout, Linear."""

    def __init__(self, in_channels: int, hidden: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.hidden = Linear(in_channels, hidden, bias=True)
        self.output = Linear(hidden, classes, bias=True)
        self.dropout = dropout

    def forward(self, x: Rows, graph: GraphContext, rows: Tensor) -> Tensor:
        if isinstance(x, Tensor):
            hidden = self.hidden(x.index_select(0, rows)).relu_()
        else:
            hidden = self.hidden(x).index_select(0, rows).relu_()
        if self.training:
            hidden = graph.dropout(hidden, self.dropout, layer=_HEAD_DROPOUT_LAYER, rows=rows)
        return self.output(hidden)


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
