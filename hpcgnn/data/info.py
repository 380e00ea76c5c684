"""What planning needs to know about a dataset without loading it."""

from dataclasses import dataclass
from typing import Any, Literal, Self

Origin = Literal["built-in", "imported", "generated"]


@dataclass(frozen=True, kw_only=True)
class GraphSize:
    nodes: int
    edges: int
    """Directed edges: an undirected one counts twice."""
    features: int
    nonzeros: int
    """Feature values that are not zero."""
    classes: int
    given_splits: int = 0
    edge_types: int = 0
    is_weighted: bool = False
    is_signed: bool = False
    """Whether some weights are negative."""
    is_directed: bool = False


PLAIN_EDGES = (
    ("edge_types", 0),
    ("is_weighted", False),
    ("is_signed", False),
    ("is_directed", False),
)
"""The fields of `GraphSize` that a stored plan leaves out, so that older plans keep their names."""


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    origin: Origin
    fingerprint: str
    """Identifies the content, whatever it is called."""
    size: GraphSize

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        rest = {name: value for name, value in fields.items() if name != "size"}
        return cls(size=GraphSize(**fields["size"]), **rest)
