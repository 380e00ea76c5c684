"""What each launch asked for. A run knows only its settings; its roles are written here."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

from hpcgnn.data.info import PLAIN_EDGES, Dataset

Role = Literal["main", "ablation", "noise"]

_OPTIONAL = {
    *("defaults", "label", "named", "tuned_on", "overlapping"),
    *("title", "caption", "names", "captions"),
}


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
    label: str | None = None
    """The grid's own name for the model."""
    named: list[str] = field(default_factory=list)
    """The settings that the label stands for."""

    @property
    def unnamed_changes(self) -> dict[str, Any]:
        return {name: value for name, value in self.changes.items() if name not in self.named}


@dataclass(frozen=True, kw_only=True)
class Cell(_CellBase):
    """One model with one set of settings on one dataset: a run for each seed."""

    role: Role
    run_ids: list[str]


@dataclass(frozen=True, kw_only=True)
class SearchCell(_CellBase):
    """One search on one dataset: a study for each seed, or one study for all."""

    trials: int
    has_ensemble: bool
    study_ids: list[str]
    """The study that chooses for each seed."""
    tuned_on: int | None = None
    """The seed of the one study, if its choice is then trained with every seed."""
    overlapping: list[int] = field(default_factory=list)
    """The seeds that take that choice to another split than it was made on."""

    @property
    def caveat(self) -> str | None:
        if not self.overlapping:
            return None
        return (
            f"Settings were tuned once, on the split of seed {self.tuned_on}, and reused on other "
            "splits. Labels that guided the tuning may be test labels there, so the scores may be "
            "slightly optimistic."
        )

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
    title: str | None = None
    caption: str | None = None
    names: dict[str, str] = field(default_factory=dict)
    """What tables call some datasets and models."""
    captions: dict[str, str] = field(default_factory=dict)
    """By experiment."""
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
        """Empty optional fields are left out, so that a plan from before them keeps its name."""

        def present(items: list[tuple[str, Any]]) -> dict[str, Any]:
            items = [item for item in items if item not in PLAIN_EDGES]
            return {k: v for k, v in items if k not in _OPTIONAL or v not in (None, {}, [])}

        return asdict(self, dict_factory=present)

    @property
    def run_ids(self) -> set[str]:
        return {run_id for cell in self.cells for run_id in cell.run_ids}

    @property
    def study_ids(self) -> set[str]:
        return {study_id for search in self.searches for study_id in search.study_ids}
