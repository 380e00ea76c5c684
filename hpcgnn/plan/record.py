"""What each launch asked for. A run knows only its settings; its roles are written here."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

from hpcgnn.data.info import PLAIN_EDGES, Dataset

Role = Literal["main", "ablation", "noise"]


@dataclass(frozen=True, kw_only=True)
class _CellBase:
    experiment: str
    dataset: str
    model: str
    changes: dict[str, Any]
    """The experiment's own settings, on top of the plan's."""
    config_id: str
    seeds: list[int]
    defaults: dict[str, Any] = field(default_factory=dict)
    """The settings that the data decided, where nothing was asked for."""


@dataclass(frozen=True, kw_only=True)
class Cell(_CellBase):
    """One model with one set of settings on one dataset: a run for each seed."""

    role: Role
    run_ids: list[str]


@dataclass(frozen=True, kw_only=True)
class SearchCell(_CellBase):
    """One search on one dataset: a study for each seed."""

    trials: int
    has_ensemble: bool
    study_ids: list[str]

    @property
    def tag(self) -> str:
        """What tells it from other searches of the same name."""
        return self.config_id[:6]


@dataclass(frozen=True, kw_only=True)
class Plan:
    grid: str
    settings: dict[str, Any]
    """What the whole launch changed from the papers' settings."""
    datasets: dict[str, Dataset]
    cells: list[Cell]
    searches: list[SearchCell]
    launched: str = field(default_factory=lambda: datetime.now(UTC).isoformat())

    @classmethod
    def from_json(
        cls, *, datasets: dict[str, Any], cells: list[Any], searches: list[Any], **rest: Any
    ) -> Self:
        return cls(
            datasets={name: Dataset.from_json(fields) for name, fields in datasets.items()},
            cells=[Cell(**fields) for fields in cells],
            searches=[SearchCell(**fields) for fields in searches],
            **rest,
        )

    def to_json(self) -> dict[str, Any]:
        """Empty `defaults` are left out, so that a plan from before they existed keeps its name."""
        empty = (("defaults", {}), *PLAIN_EDGES)
        return asdict(self, dict_factory=lambda items: dict(i for i in items if i not in empty))

    @property
    def run_ids(self) -> set[str]:
        return {run_id for cell in self.cells for run_id in cell.run_ids}

    @property
    def study_ids(self) -> set[str]:
        return {study_id for search in self.searches for study_id in search.study_ids}
