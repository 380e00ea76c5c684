"""A stack of layers that keeps only their outputs, and works on a block of nodes at a time.

The backward pass computes each block again. Three layers then hold three tensors of nodes × width
at their peak, where autograd would hold a dozen.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hpcgnn.kernels.blocked import zero_rows
from hpcgnn.nn.block_pass import BlockPass
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Rows

type Stage = Callable[[Rows, GraphContext], Tensor]
"""From the rows of all own nodes to those of a view's targets."""


def stage_inputs(stages: Sequence[Stage], x: Rows, graph: GraphContext) -> list[Rows | None]:
    """What each stage takes. In a deep stack, the first one's output is made again when needed."""
    inputs: list[Rows | None] = [x]
    for stage in stages[:-1]:
        x = _forward(stage, x, graph.whole)
        inputs.append(x)
        if len(inputs) == 3:
            inputs[1] = None
    return inputs


def recomputed(
    stages: Sequence[Stage], inputs: Sequence[Rows | None], graph: GraphContext, model: nn.Module
) -> Tensor:
    """The last stage's rows for the graph's targets. `model` has all the stages' weights."""
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    return _Recomputed.apply(stages, list(inputs), graph, model, *trained)


@torch.no_grad()
def _forward(stage: Stage, x: Rows, graph: GraphContext) -> Tensor:
    out = None
    for block, view in graph.blocks(BlockPass(len(graph.nodes))):
        rows = stage(x, view)
        out = zero_rows(len(graph.nodes), rows) if out is None else out
        out[block] = rows
    assert out is not None
    return out.detach()


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        stages: Sequence[Stage],
        inputs: list[Any],
        graph: GraphContext,
        model: nn.Module,
        *trained: Tensor,
    ) -> Tensor:
        ctx.stages, ctx.inputs, ctx.graph = stages, inputs, graph.unshared
        ctx.model, ctx.trained = model, trained
        return _forward(stages[-1], inputs[-1], graph)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Tensor | None, ...]:
        stages, inputs, graph, trained = ctx.stages, ctx.inputs, ctx.graph, ctx.trained
        # A batch norm must not count the epoch twice.
        buffers = [(buffer, buffer.clone()) for buffer in ctx.model.buffers()]
        totals = [torch.zeros_like(weight, dtype=torch.float32) for weight in trained]

        def collect() -> None:
            """In fp32, since bf16 would lose a block's share of a long sum."""
            for weight, total in zip(trained, totals, strict=True):
                if weight.grad is not None:
                    total += weight.grad
                    weight.grad = None

        for stage in reversed(stages):
            if (x := inputs.pop()) is None:
                x = _forward(stages[0], inputs[0], graph)
            x = x.detach().requires_grad_() if inputs else x
            block_pass = BlockPass(len(graph.nodes), None if stage is stages[-1] else grad)
            with torch.enable_grad():
                for block, view in graph.blocks(block_pass):
                    stage(x, view).backward(grad[block].clone())
                    collect()
                grad = None
                grad = block_pass.settle(x, graph.rows_a_block, collect)
            collect()
            graph = graph.whole
            del x, view, block_pass
        for buffer, before in buffers:
            buffer.copy_(before)
        gradients = (total.to(weight.dtype) for weight, total in zip(trained, totals, strict=True))
        return None, None, None, None, *gradients
