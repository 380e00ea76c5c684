"""Features for a graph that has none, made from its edges alone."""

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.edges import adjacency_matrix

_COORDINATES = 64
_HOPS = 8

STAND_IN_FEATURES = _COORDINATES + 1


def random_coordinates(nodes: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((nodes, _COORDINATES), dtype=np.float32)


def stand_in_features(
    edge_index: np.ndarray, places: np.ndarray, mean_log_degree: float | None = None
) -> tuple[np.ndarray, float]:
    """Random coordinates averaged over neighbours, so that near nodes look alike, and the degree.

    They learn as well as one feature for each node does, but their number does not grow.
    The degrees' logarithms are centred on `mean_log_degree`, which is measured if not given.
    """
    nodes = len(places)
    adjacency = adjacency_matrix(edge_index, nodes, directed=False)
    adjacency += sp.eye_array(nodes, dtype=np.float32, format="csr")
    degrees = np.diff(adjacency.indptr).astype(np.float32)[:, None]
    weights = (degrees[:, 0] - 1).astype(np.float64) / max(adjacency.nnz - nodes, 1)
    for _ in range(_HOPS):
        places = adjacency @ places
        places /= degrees
        # What all nodes share would soon drown their differences. Unlike a BLAS product, einsum
        # gives the same bits, and so the same fingerprint, with any number of threads.
        places -= np.einsum("n,nc->c", weights, places).astype(np.float32)
    places[degrees[:, 0] == 1] = 0
    lengths = np.linalg.norm(places, axis=1, keepdims=True) / _COORDINATES**0.5
    places /= np.where(lengths > 0, lengths, 1)
    log_degrees = np.log(degrees)
    if mean_log_degree is None:
        mean_log_degree = float(log_degrees.mean())
    return np.hstack([places, log_degrees - mean_log_degree]), mean_log_degree
