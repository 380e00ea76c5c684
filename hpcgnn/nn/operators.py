"""Fixed matrices that layers propagate with, each a rescaling of the adjacency matrix A.

A holds each edge's weight, or 1, at (target, source), and a degree is a sum of weights. The
normalisations follow PyG's, on one-way edges too. A worker builds its rows of each matrix once.
"""

from typing import Literal, NamedTuple

import numpy as np


class Operator(NamedTuple):
    """sign · D^-left A D^-right, or with loops the same of A + I."""

    has_loops: bool = False
    left: float = 0
    right: float = 0
    degree: Literal["in", "out", "heaviest"] = "in"
    """What D holds: a sum of weights, or the largest weight into each node."""
    sign: int = 1

    def scales(self, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the rows and of the columns, from the degrees without loops."""
        degrees = degrees + self.has_loops
        left, right = (
            np.power(degrees, -power, out=np.zeros(len(degrees)), where=degrees > 0, dtype=float)
            if power
            else np.broadcast_to(1.0, len(degrees))
            for power in (self.left, self.right)
        )
        return self.sign * left, right


neighbours_and_self = Operator(has_loops=True)
"""A + I"""
neighbour_mean = Operator(left=1)
"""D⁻¹ A, with in-degrees D"""
relative_to_heaviest = Operator(left=1, degree="heaviest")
"""M⁻¹ A, with each row's largest weight in M"""
normalised = Operator(left=0.5, right=0.5)
"""D^-½ A D^-½, with in-degrees D"""
normalised_with_self = Operator(has_loops=True, left=0.5, right=0.5)
"""D^-½ (A + I) D^-½, with the in-degrees D of A + I"""
scaled_laplacian = Operator(left=0.5, right=0.5, degree="out", sign=-1)
"""2L/λ − I at λ = 2, which is −D^-½ A D^-½, with out-degrees D"""
