"""The part of a model that sees the graph: a stack of layers and what stands between them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn
from torch.nn.functional import layer_norm

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Linear, Rows


class Encoder(nn.Module):
    """Each layer is dropout(ReLU(norm(conv(x) + skip(x))) + residual(x)), parts as asked for.

    The skip is a learned linear map. The residual is x itself, projected where the widths differ.
    With `ends_in_logits`, the last layer is its conv alone.
    """

    def __init__(
        self,
        make_conv: Callable[[int, int, bool], nn.Module],
        widths: Sequence[int],
        *,
        ends_in_logits: bool,
        norm: Literal["none", "layer", "batch"] = "none",
        residual: bool = False,
        linear_skip: bool = False,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
    ) -> None:
        """`make_conv` takes the widths in and out, and whether the layer gives the logits."""
        super().__init__()
        shapes = list(pairwise(widths))
        self.hidden_layers = len(shapes) - ends_in_logits
        self.convs = nn.ModuleList(
            make_conv(*shape, layer == self.hidden_layers) for layer, shape in enumerate(shapes)
        )
        hidden = shapes[: self.hidden_layers]
        self.skips = nn.ModuleList(Linear(*shape) for shape in hidden if linear_skip)
        norm_type = nn.LayerNorm if norm == "layer" else nn.BatchNorm1d
        self.norms = nn.ModuleList(norm_type(out) for _, out in hidden if norm != "none")
        self.residuals = nn.ModuleList(
            nn.Identity() if layer and inputs == out else Linear(inputs, out)
            for layer, (inputs, out) in enumerate(hidden)
            if residual
        )
        self.dropout, self.input_dropout = dropout, input_dropout

    @property
    def is_same_in_evaluation(self) -> bool:
        """Whether one pass can serve both training and validation."""
        has_batch_norm = any(isinstance(module, nn.BatchNorm1d) for module in self.modules())
        return not (has_batch_norm or self.input_dropout or (self.dropout and self.hidden_layers))

    def forward(self, x: Rows, graph: GraphContext) -> Rows:
        if self.training:
            x = graph.dropout(x, self.input_dropout, layer=1)
        for layer, conv in enumerate(self.convs):
            out = conv(x, graph)
            if layer == self.hidden_layers:
                return out
            if self.skips:
                out = out.add_(self.skips[layer](x))
            if self.norms:
                out = _normalise(self.norms[layer], out, graph)
            out = out.relu_()
            if self.residuals:
                out = out + self.residuals[layer](x)
            x = graph.dropout(out, self.dropout, layer=layer + 2) if self.training else out
        return x


def _normalise(norm: nn.Module, x: Tensor, graph: GraphContext) -> Tensor:
    if isinstance(norm, nn.LayerNorm):
        # CUDA's kernel takes no fp32 parameters with bf16 rows, and the CPU's sums their
        # gradients in bf16 unless it gets them.
        dtype = norm.weight.dtype if x.is_cpu else x.dtype
        return layer_norm(x, x.shape[1:], norm.weight.to(dtype), norm.bias.to(dtype), norm.eps)
    return graph.batch_norm(norm, x)
