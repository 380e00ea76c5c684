"""A run as it is asked for, and its id."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.registry import Model, check_model, is_plug_in, lookup, paper_settings, settings_in_use
from hpcgnn.task.task import Rerun
from hpcgnn.train.plug_ins import PlugIn
from hpcgnn.train.settings import Settings, checked_settings, science

TRAINING_VERSION = 1
"""Raise this when the same settings come to mean a different computation."""

ACROSS_MODELS = "best"
"""What a study across models is called where a model's name would stand."""
ENSEMBLE = "ensemble"
"""The model of a row that averages other runs."""

_DEFAULTS = Settings()


def stable_hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    dataset: Dataset
    model: str
    seed: int
    settings: Settings
    plug_in: PlugIn | None = None
    rerun: Rerun | None = None

    def __post_init__(self) -> None:
        check_model(self.model, self.settings)
        if not 0 <= self.seed < 2**63:
            raise HpcgnnError(f"A seed is a whole number from 0 to 2^63 - 1, not {self.seed}.")
        if self.settings.split == "given" and not self.dataset.size.given_splits:
            raise HpcgnnError(f"{self.dataset.name} has no split of its own. Use split=random.")
        if self.settings.workers > self.most_workers:
            raise HpcgnnError(
                f"{self.model} on {self.dataset.name} takes workers={self.most_workers} at most."
            )

    @property
    def record(self) -> Model:
        return lookup(self.model)

    @property
    def most_workers(self) -> int:
        return self.dataset.size.nodes if self.record.is_network and not self.plug_in else 1

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        model: str,
        seed: int,
        changes: Mapping[str, Any],
        plug_in: PlugIn | None = None,
    ) -> Self:
        """The papers' run with `changes` to its settings. A plug-in is found unless it is given."""
        settings = Settings(**paper_settings(model, dataset.name) | checked_settings(changes))
        check_model(model, settings)
        if not lookup(model).is_network:
            settings = replace(settings, workers=1)
        plug_in = plug_in or (PlugIn.find(model) if is_plug_in(model) else None)
        return cls(dataset=dataset, model=model, seed=seed, settings=settings, plug_in=plug_in)

    def with_seed(self, seed: int) -> Self:
        """Far cheaper than `of`, since the settings are checked and hashed already."""
        other = replace(self, seed=seed)
        vars(other)["config_id"] = self.config_id
        return other

    @cached_property
    def config_id(self) -> str:
        """Shared by the runs that differ in their seed alone, which are the ones to average."""
        changed = {
            name: value
            for name, value in science(settings_in_use(self.model, self.settings)).items()
            if value != getattr(_DEFAULTS, name)
        }
        changed |= {"source": self.plug_in.fingerprint} if self.plug_in else {}
        changed |= {} if self.rerun is None else {"rerun": self.rerun}
        return stable_hash([TRAINING_VERSION, self.dataset.fingerprint, self.model, changed])

    @cached_property
    def run_id(self) -> str:
        return stable_hash([self.config_id, self.seed])

    def __str__(self) -> str:
        return f"{self.dataset.name} {self.model} seed {self.seed}"
