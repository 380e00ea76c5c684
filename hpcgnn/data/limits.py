"""The largest graph that hpcgnn takes. Nodes are numbered in 32 bits, and edges in 64."""

from hpcgnn.errors import HpcgnnError

LIMITS = {
    "nodes": 200_000_000,
    "edges": 4_000_000_000,
    "features": 1_000_000,
    "values": 20_000_000_000,
    "cells": 2_000_000_000,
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
