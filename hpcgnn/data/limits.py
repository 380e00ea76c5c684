"""The largest graph that hpcgnn takes. Sparse matrices index their entries with 32 bits."""

from hpcgnn.errors import HpcgnnError

LIMITS = {
    "nodes": 50_000_000,
    "edges": 1_000_000_000,
    "features": 1_000_000,
    "values": 2_000_000_000,
    "classes": 10_000,
    "columns": 50_000,
}

FEWEST_LABELS = 5
"""Below this, a fifth of the labelled nodes is no node."""

LARGEST_TABLE_BYTES = 4 << 30
"""Of a node or edge file, unpacked. It is held in memory whole."""


def check_size(**counts: int) -> None:
    for what, count in counts.items():
        if count > LIMITS[what]:
            raise HpcgnnError(f"The graph has {count:,} {what}; the limit is {LIMITS[what]:,}.")
