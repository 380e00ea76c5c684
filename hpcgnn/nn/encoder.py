"""The part of a model that sees the graph: a stack of layers and what stands between them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Literal, cast

from torch import Tensor, nn
from torch.nn.functional import layer_norm

from hpcgnn.kernels.activation import activate
from hpcgnn.kernels.padding import resized
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Epilogue, Linear, Rows, dense
from hpcgnn.nn.recomputed import recomputed, stage_inputs


class Projection(nn.Module):
    """X Wᵀ + b in a graph layer's place."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = Linear(in_channels, out_channels, bias=True)

    def forward(self, x: Rows, graph: GraphContext, epilogue: Epilogue = activate) -> Tensor:
        return self.lin(graph.targets(x), epilogue)


class Encoder(nn.Module):
    """Each layer is dropout(ReLU(norm(conv(x) + skip(x))) + residual(x)), parts as asked for.

    The skip is a learned linear map. The residual is x itself, projected where the widths differ.
    With `ends_in_logits`, the last layer is its conv alone.

    With `residual_blocks`, the first layer is dropout(x Wᵀ + b), and each later one is
    residual(x) + dropout(ReLU(norm(conv(x) + skip(x)))). No dropout then cuts the path from the
    projection to the head, which lets deep stacks train.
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
        residual_blocks: bool = False,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
    ) -> None:
        """`make_conv` takes the widths in and out, and whether the layer gives the logits."""
        super().__init__()
        shapes = list(pairwise(widths))
        self.widths, self.hidden_layers = widths, len(shapes) - ends_in_logits
        self.convs = nn.ModuleList(
            Projection(*shape)
            if residual_blocks and layer == 0
            else make_conv(*shape, layer == self.hidden_layers)
            for layer, shape in enumerate(shapes)
        )
        self.residual_blocks = residual_blocks
        hidden = shapes[1 if residual_blocks else 0 : self.hidden_layers]
        self.skips = nn.ModuleList(Linear(*shape) for shape in hidden if linear_skip)
        norm_type = nn.LayerNorm if norm == "layer" else nn.BatchNorm1d
        self.norms = nn.ModuleList(norm_type(out) for _, out in hidden if norm != "none")
        self.residuals = nn.ModuleList(
            nn.Identity() if (layer or residual_blocks) and inputs == out else Linear(inputs, out)
            for layer, (inputs, out) in enumerate(hidden)
            if residual or residual_blocks
        )
        self.norms_by_batch = norm == "batch"
        self.dropout, self.input_dropout = dropout, input_dropout

    def forward(self, x: Rows, graph: GraphContext, *, hidden_only: bool = False) -> Rows:
        """From the rows of all nodes to those of the graph's targets."""
        if graph.rows_a_block:
            return self.in_blocks(x, graph, hidden_only=hidden_only)
        input_dropout, dropout = (self.input_dropout, self.dropout) if self.training else (0, 0)
        if not self.convs:
            return graph.drop(graph.targets(x), input_dropout, layer=1)
        x = graph.whole.drop(x, input_dropout, layer=1)
        if self.input_dropout:
            graph = graph.unshared
        last = (self.hidden_layers if hidden_only else len(self.convs)) - 1
        for layer in range(last):
            if graph.is_shared and self._is_alike_before_dropout(layer):
                x = graph.once((self, layer), partial(self._layer, layer, x, 0))
                x = graph.whole.drop(x, dropout, layer=layer + 2)
                graph = graph.unshared if self.dropout else graph
            else:
                x, graph = self._layer(layer, x, dropout, graph.whole), graph.unshared
        return self._layer(last, x, dropout, graph)

    def in_blocks(
        self, x: Rows, graph: GraphContext, head: nn.Module | None = None, hidden_only: bool = False
    ) -> Tensor:
        """The same in far less memory. A head takes each block as the last layer gives it."""
        input_dropout, dropout = (self.input_dropout, self.dropout) if self.training else (0, 0)
        layers = range(max(self.hidden_layers if hidden_only else len(self.convs), 1))

        def stage(layer: int, x: Any, view: GraphContext) -> Tensor:
            if not self.convs:
                x = view.drop(view.targets(x), input_dropout, layer=1)
            else:
                if layer == 0 and input_dropout:
                    x = view.once(self, lambda whole: whole.drop(x, input_dropout, layer=1))
                x = self._layer(layer, x, dropout, view)
            return head(x, view) if head and layer == layers[-1] else dense(x)

        has_norms = any(isinstance(module, nn.BatchNorm1d) for module in self.modules())
        if self.training and (input_dropout or dropout or has_norms):
            graph.forget()
            graph = graph.unshared
        stages = [partial(stage, layer) for layer in layers]
        inputs = graph.once((self, layers), partial(stage_inputs, stages, x))
        return recomputed(stages, inputs, graph, nn.ModuleList([self, head or nn.Identity()]))

    def _layer(self, layer: int, x: Rows, probability: float, graph: GraphContext) -> Tensor:
        if layer == self.hidden_layers:
            return self._convolve(layer, x, graph, activate)

        dropout = graph.dropout(probability, layer=layer + 2)
        place = layer - 1 if self.residual_blocks else layer
        if place < 0:
            return self._convolve(layer, x, graph, partial(activate, dropout=dropout))

        def with_skip(view: GraphContext, epilogue: Epilogue = activate) -> Tensor:
            def add_skip(out: Tensor, bias: Tensor | None) -> Tensor:
                return epilogue(cast(Linear, self.skips[place]).add_to(out, view.targets(x)), bias)

            return self._convolve(layer, x, view, add_skip if self.skips else epilogue)

        norm = self.norms[place] if self.norms else None
        # The dropout joins the ReLU's pass, unless a batch norm has that or a residual is between.
        is_apart = self.norms_by_batch or (self.residuals and not self.residual_blocks)
        fused, later = (None, dropout) if is_apart else (dropout, None)
        relu = partial(activate, relu=True, dropout=fused)
        if isinstance(norm, nn.BatchNorm1d):
            view = graph.unshared if self._has_two_modes(layer) else graph
            out = view.batch_norm_relu(norm, with_skip)
        elif isinstance(norm, nn.LayerNorm):
            out = relu(_layer_norm(norm, with_skip(graph)))
        else:
            out = with_skip(graph, relu)
        if self.residual_blocks:
            out, later = activate(out, dropout=later), None
        if self.residuals:
            out = out + self.residuals[place](graph.targets(x))
        return activate(out, dropout=later)

    def _convolve(self, layer: int, x: Rows, graph: GraphContext, epilogue: Epilogue) -> Tensor:
        return self.convs[layer](x, graph, epilogue)

    def _is_alike_before_dropout(self, layer: int) -> bool:
        """In training and evaluation. A block is reached shared only if there is no dropout."""
        is_projection = self.residual_blocks and layer == 0
        return is_projection or not (self.norms_by_batch or self._has_two_modes(layer))

    def _has_two_modes(self, layer: int) -> bool:
        """Whether the conv computes one thing in training and another in evaluation."""
        return any(isinstance(module, nn.BatchNorm1d) for module in self.convs[layer].modules())


def _layer_norm(norm: nn.LayerNorm, x: Tensor) -> Tensor:
    # CUDA's kernel takes no fp32 parameters with bf16 rows, and the CPU's sums their gradients in
    # bf16 unless it gets them.
    dtype = norm.weight.dtype if x.is_cpu else x.dtype
    shape, weight, bias = norm.normalized_shape, norm.weight.to(dtype), norm.bias.to(dtype)
    return resized(layer_norm(resized(x, *shape), shape, weight, bias, norm.eps), x.shape[1])
