"""Fixed matrices that layers propagate with, each a function of the adjacency matrix A.

A holds each edge's weight, or 1, at (target, source), and a degree is a sum of weights. The
normalisations follow PyG's, on one-way edges too. The graph context builds each matrix once.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

Operator = Callable[[sp.csr_array], sp.csr_array]


def neighbours(adjacency: sp.csr_array) -> sp.csr_array:
    """A"""
    return adjacency


def neighbours_and_self(adjacency: sp.csr_array) -> sp.csr_array:
    """A + I"""
    return adjacency + sp.eye_array(adjacency.shape[0], format="csr")


def neighbour_mean(adjacency: sp.csr_array) -> sp.csr_array:
    """D⁻¹ A, with in-degrees D"""
    return _inverse_power(adjacency.sum(axis=1), 1) @ adjacency


def relative_to_heaviest(adjacency: sp.csr_array) -> sp.csr_array:
    """M⁻¹ A, with each row's largest weight in M"""
    return _inverse_power(adjacency.max(axis=1).toarray(), 1) @ adjacency


def normalised(adjacency: sp.csr_array) -> sp.csr_array:
    """D^-½ A D^-½, with in-degrees D"""
    scale = _inverse_power(adjacency.sum(axis=1), 0.5)
    return scale @ adjacency @ scale


def normalised_with_self(adjacency: sp.csr_array) -> sp.csr_array:
    """D^-½ (A + I) D^-½, with the in-degrees D of A + I"""
    return normalised(neighbours_and_self(adjacency))


def scaled_laplacian(adjacency: sp.csr_array) -> sp.csr_array:
    """2L/λ − I at λ = 2, which is −D^-½ A D^-½, with out-degrees D"""
    return -normalised(adjacency.T).T


def _inverse_power(degrees: np.ndarray, power: float) -> sp.csr_array:
    scale = np.power(degrees, -power, out=np.zeros(len(degrees)), where=degrees > 0, dtype=float)
    return sp.diags_array(scale, format="csr")
