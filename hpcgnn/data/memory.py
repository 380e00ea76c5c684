"""Refusing an import that cannot fit in memory, before its files are unpacked."""

import resource

import psutil

from hpcgnn import cgroups
from hpcgnn.errors import HpcgnnError

# What building the graph takes beside its input, at the least.
_BYTES_A_NODE, _BYTES_AN_EDGE = 48, 16


def check_memory(*, nodes: int = 0, edges: int = 0, unpacked_bytes: int = 0) -> None:
    needed = unpacked_bytes + nodes * _BYTES_A_NODE + edges * _BYTES_AN_EDGE
    if needed > (usable := _usable_bytes()):
        counts = [f"{n:,} {what}" for what, n in (("nodes", nodes), ("edges", edges)) if n]
        raise HpcgnnError(
            f"Importing {' and '.join(counts) or 'it'} takes over {needed / 1e9:.1f} GB of "
            f"memory, and this process can get {usable / 1e9:.1f} GB. Import it where there is "
            "more, as in a Slurm job."
        )


def _usable_bytes() -> int:
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total, *cgroups.memory_limits()]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space - psutil.Process().memory_info().vms)
    return min(limits)
