"""What each launch asked for. A run knows only its settings; its roles are written here."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

from hpcgnn.data.info import Dataset, GraphSize
from hpcgnn.plan.spec import stable_hash
from hpcgnn.store.layout import Store

Role = Literal["main", "ablation", "noise"]


@dataclass(frozen=True, kw_only=True)
class _OverSeeds:
    experiment: str
    dataset: str
    model: str
    changes: dict[str, Any]
    """The experiment's own settings, on top of the plan's."""
    config_id: str
    seeds: list[int]


@dataclass(frozen=True, kw_only=True)
class Cell(_OverSeeds):
    """One model with one set of settings on one dataset: a run for each seed."""

    role: Role
    run_ids: list[str]


@dataclass(frozen=True, kw_only=True)
class SearchCell(_OverSeeds):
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
            datasets={
                name: Dataset(**fields | {"size": GraphSize(**fields["size"])})
                for name, fields in datasets.items()
            },
            cells=[Cell(**fields) for fields in cells],
            searches=[SearchCell(**fields) for fields in searches],
            **rest,
        )

    @property
    def run_ids(self) -> set[str]:
        return {run_id for cell in self.cells for run_id in cell.run_ids}

    @property
    def study_ids(self) -> set[str]:
        return {study_id for search in self.searches for study_id in search.study_ids}


def write_plan(store: Store, plan: Plan) -> None:
    """Launching the same grid again changes nothing."""
    content = asdict(plan)
    name = stable_hash(content | {"launched": None})
    if not any(store.read_records("plans", Plan.from_json, name)):
        store.write_record("plans", name, content)


def read_plans(store: Store) -> list[Plan]:
    """Oldest first."""
    return sorted(store.read_records("plans", Plan.from_json), key=lambda plan: plan.launched)
