"""A section of the report: the runs that were launched with the same settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from hpcgnn.data.info import Dataset
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.settings import Settings, describe_settings


@dataclass(frozen=True, kw_only=True)
class Section:
    settings: Mapping[str, Any]
    """How they differ from the papers' protocol."""
    datasets: dict[str, Dataset]
    """By the name that tables show."""
    asked: pl.DataFrame
    """A row for each run asked for, with a `model` label and a `state`; scores where it is done."""
    trials: pl.DataFrame
    """The same for each study's best trial that sees edges, and its best that sees none."""

    @property
    def title(self) -> str:
        return describe_settings(self.settings) or "the papers' protocol"

    @property
    def objective(self) -> str:
        return self.settings.get("objective", Settings.objective)

    @property
    def metric(self) -> str:
        """The objective in words."""
        return METRICS[self.objective].title

    @property
    def val(self) -> str:
        """The column of the objective on validation nodes."""
        return f"val_{self.objective}"

    @property
    def test(self) -> str:
        return f"test_{self.objective}"

    def of_role(self, role: str) -> pl.DataFrame:
        return self.asked.filter(role=role)

    @property
    def contenders(self) -> pl.DataFrame:
        """The models that compete: the main ones, or failing those, the searches' choices."""
        main = self.of_role("main")
        return self.of_role("search") if main.is_empty() else main
