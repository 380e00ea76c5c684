"""Where a run is carried out."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgnn.data.cache import DataCache
from hpcgnn.environment import seconds_between_saves
from hpcgnn.store.layout import Store


class Rendezvous(NamedTuple):
    """A worker's place among the several of one run."""

    rank: int
    path: Path
    """The folder through which they find each other."""
    owners: np.ndarray | None = None
    """Each node's rank."""


@dataclass(frozen=True)
class RunEnvironment:
    store: Store
    data: DataCache
    device: str = "cpu"
    """A worker may see GPUs that it was not given."""
    in_blocks: bool | None = None
    """Whether activations are recomputed, as the run's placement says."""
    rendezvous: Rendezvous | None = None
    seconds_between_saves: float = field(default_factory=seconds_between_saves)
