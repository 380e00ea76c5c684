"""Where a run is carried out."""

from dataclasses import dataclass, field

from hpcgnn.data.cache import DataCache
from hpcgnn.environment import seconds_between_saves
from hpcgnn.store.layout import Store


@dataclass(frozen=True)
class Workplace:
    store: Store
    data: DataCache
    has_gpu: bool = False
    """A worker may see GPUs that it was not given."""
    seconds_between_saves: float = field(default_factory=seconds_between_saves)
