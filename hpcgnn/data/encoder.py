"""What an import learnt from its tables, so that later tables are read in the same way."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from hpcgnn.data.records import Record
from hpcgnn.data.tables.edges import EdgeColumns
from hpcgnn.data.tables.features import FeatureEncoder
from hpcgnn.errors import HpcgnnError


class GraphEncoder(Record):
    """Fitted by `read_tables` without any label, and applied by `encode_graph`."""

    id: str | None
    """The column of ids, or None where edges give row numbers."""
    has_header: bool
    decimal: str | None
    date_format: str | None = None
    is_adjacency_list: bool
    features: FeatureEncoder
    edges: EdgeColumns

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Numeric arrays whose names start with `encoder`. The one of that name holds JSON."""
        arrays: dict[str, np.ndarray] = {}
        text = self.model_dump_json(context=arrays)
        return {"encoder": np.frombuffer(text.encode(), np.uint8)} | arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        try:
            return cls.model_validate_json(arrays["encoder"].tobytes(), context=arrays)
        except (KeyError, ValueError) as error:
            raise HpcgnnError(
                "The stored feature encoder is damaged, or comes from a newer hpcgnn."
            ) from error
