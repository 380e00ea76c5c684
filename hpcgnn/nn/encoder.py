"""The part of a model that sees the graph: a stack of layers and what stands between them."""

from collections.abc import Callable, Sequence
from functools import partial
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
        self.norms_by_batch = norm == "batch"
        self.dropout, self.input_dropout = dropout, input_dropout

    def forward(self, x: Rows, graph: GraphContext, *, hidden_only: bool = False) -> Rows:
        """From the rows of all nodes to those of the graph's targets."""
        if not self.convs:
            return self._drop(0, graph.targets(x), graph)
        last = (self.hidden_layers if hidden_only else len(self.convs)) - 1
        for layer in range(last + 1):
            x = self._drop(layer, x, graph.whole)
            if self._probability(layer):
                graph = graph.unshared
            if layer == last:
                x = self._layer(layer, x, graph)
            elif self.norms_by_batch or self._has_two_modes(layer):
                x, graph = self._layer(layer, x, graph.whole), graph.unshared
            else:
                x = graph.once((self, layer), partial(self._layer, layer, x))
        return self._drop(last + 1, x, graph) if last < self.hidden_layers else x

    def _layer(self, layer: int, x: Rows, graph: GraphContext) -> Tensor:
        if layer == self.hidden_layers:
            return self._convolve(layer, x, graph)

        def with_skip(view: GraphContext) -> Tensor:
            out = self._convolve(layer, x, view)
            return out.add_(self.skips[layer](view.targets(x))) if self.skips else out

        norm = self.norms[layer] if self.norms else None
        if isinstance(norm, nn.BatchNorm1d):
            view = graph.unshared if self._has_two_modes(layer) else graph
            out = view.batch_norm(norm, with_skip)
        elif isinstance(norm, nn.LayerNorm):
            out = _layer_norm(norm, with_skip(graph))
        else:
            out = with_skip(graph)
        out = out.relu_()
        return out + self.residuals[layer](graph.targets(x)) if self.residuals else out

    def _convolve(self, layer: int, x: Rows, graph: GraphContext) -> Tensor:
        return self.convs[layer](x, graph)

    def _has_two_modes(self, layer: int) -> bool:
        """Whether the conv computes one thing in training and another in evaluation."""
        return any(isinstance(module, nn.BatchNorm1d) for module in self.convs[layer].modules())

    def _probability(self, layer: int) -> float:
        """Of dropping a value on its way into this layer."""
        return self.dropout if layer else self.input_dropout

    def _drop(self, layer: int, x: Rows, graph: GraphContext) -> Rows:
        return graph.dropout(x, self._probability(layer), layer=layer + 1) if self.training else x


def _layer_norm(norm: nn.LayerNorm, x: Tensor) -> Tensor:
    # CUDA's kernel takes no fp32 parameters with bf16 rows, and the CPU's sums their gradients in
    # bf16 unless it gets them.
    dtype = norm.weight.dtype if x.is_cpu else x.dtype
    return layer_norm(x, x.shape[1:], norm.weight.to(dtype), norm.bias.to(dtype), norm.eps)
