"""Σₖ Pₖ(S) X Wₖᵀ, the form of GCN, SAGE, TAG and Cheb, in the order that costs least.

Pₖ(S) is Sᵏ, or the Chebyshev polynomial with P₁ = S and Pₖ = 2 S Pₖ₋₁ − Pₖ₋₂.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Linear, Rows
from hpcgnn.nn.operators import Operator

_WIDEST_KEPT_INPUT = 2
"""Times the output's width. Beyond that, keeping each Pₖ(S) X costs much and saves little."""


def propagates_first(x: Tensor, graph: GraphContext, width: int) -> bool:
    """Whether that moves fewer channels, or the same number and then projects fewer rows."""
    return x.shape[1] < width or (x.shape[1] == width and not graph.is_whole)


class GraphFilter:
    def __init__(self, operator: Operator, *, chebyshev: bool = False) -> None:
        self._operator, self._chebyshev = operator, chebyshev

    def __call__(self, x: Rows, graph: GraphContext, lins: Iterable[Any]) -> Tensor:
        """`lins` are W₀, W₁ and so on. W₀ may be None."""
        maps = list(lins)
        width, degree = len(maps[-1].weight), len(maps) - 1
        is_fixed = graph.is_input(x) and not graph.rows_a_block
        if isinstance(x, Tensor) and is_fixed and x.shape[1] <= _WIDEST_KEPT_INPUT * width:
            terms = graph.constant((self, x), partial(self._terms, x, graph, maps))
        elif isinstance(x, Tensor) and degree and propagates_first(x, graph, width):
            terms = self._terms(x, graph, maps)
        elif isinstance(x, Tensor) and graph.is_block and degree <= 1:
            return self._project_first(x, graph, *maps)
        else:
            return graph.targets(graph.once(self, partial(self._clenshaw, x, maps)))
        (lin, term), *others = zip(filter(None, maps), terms, strict=True)
        out = lin.project(term)
        for lin, term in others:
            out = lin.add_to(out, term)
        return out

    def _terms(self, x: Tensor, graph: GraphContext, maps: Sequence[Linear | None]) -> list[Tensor]:
        """The targets' rows of each Pₖ(S) X that has a weight. Only the last hop can spare rows."""

        def lower_terms(whole: GraphContext) -> list[Tensor]:
            terms = [x]
            for _ in maps[2:]:
                terms.append(self._next_term(terms, whole))
            return terms

        lower = graph.once(self, lower_terms)
        last = [self._next_term(lower, graph)] if maps[1:] else []
        return [graph.targets(term) for term, lin in zip(lower, maps, strict=False) if lin] + last

    def _next_term(self, terms: list[Tensor], graph: GraphContext) -> Tensor:
        spread = graph.propagate(self._operator, terms[-1])
        if self._chebyshev and len(terms) > 1:
            return spread.mul_(2).sub_(graph.targets(terms[-2]))
        return spread

    def _project_first(
        self, x: Tensor, graph: GraphContext, own: Linear | None, near: Linear | None = None
    ) -> Tensor:
        """For a block, with no tensor of all nodes as wide as X or its gradient."""
        if near is None:
            assert own is not None
            return own.project(graph.targets(x))
        out = graph.propagate(self._operator, graph.for_each_row(near.project, x))
        return own.add_to(out, graph.targets(x)) if own else out

    def _clenshaw(self, x: Rows, maps: Sequence[Linear | None], graph: GraphContext) -> Tensor:
        """Project first, so that a sparse X stays sparse. For powers of S, it is Horner's rule."""
        assert maps[-1] is not None
        current, previous = maps[-1].project(x), None
        for k, lin in reversed(list(enumerate(maps[:-1]))):
            term = graph.propagate(self._operator, current)
            if lin:
                term = lin.add_to(term, x, scale=2 if self._chebyshev and k else 1)
            if self._chebyshev and previous is not None:
                term = term.sub_(previous)
            current, previous = term, current
        return current
