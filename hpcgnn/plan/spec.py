"""A run as it is asked for, and its id."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.registry import Model, check_model, is_plug_in, lookup, paper_settings, settings_in_use
from hpcgnn.task.task import Rerun
from hpcgnn.train.components import COMPONENTS, lookup_component
from hpcgnn.train.plug_ins import PlugIn
from hpcgnn.train.settings import Settings, checked_settings, science

TRAINING_VERSION = 1
"""Raise this when the same settings come to mean a different computation."""

ACROSS_MODELS = "best"
"""What a study across models is called where a model's name would stand."""
ENSEMBLE = "ensemble"
"""The model of a row that averages other runs."""

_DEFAULTS = Settings()
_AS_BEFORE_WHOLE_MODELS = ("use_as", "layer")


def stable_hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def run_id_of(config_id: str, seed: int) -> str:
    return stable_hash([config_id, seed])


def plug_in_names(model: str, settings: Mapping[str, Any]) -> list[str]:
    components = (lookup_component(role, settings[role]) for role in COMPONENTS if role in settings)
    own = [component.name for component in components if component.is_plug_in]
    return [model, *own] if is_plug_in(model) else own


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    dataset: Dataset
    model: str
    seed: int
    settings: Settings
    plug_ins: tuple[PlugIn, ...] = ()
    """The sources of its model, loss and method, where these are not built in."""
    rerun: Rerun | None = None
    name: str = field(default="", compare=False)
    """What tells it from its grid's other runs on the same dataset and seed."""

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
    def plug_in(self) -> PlugIn | None:
        """The model's."""
        return next((found for found in self.plug_ins if found.name == self.model), None)

    @property
    def plug_in_roles(self) -> dict[str, PlugIn]:
        """By `model`, `loss` and `method`."""
        found = {plug_in.name: plug_in for plug_in in self.plug_ins}
        names = {"model": self.model} | {role: getattr(self.settings, role) for role in COMPONENTS}
        return {role: found[name] for role, name in names.items() if name in found}

    @contextmanager
    def as_planned(self) -> Iterator[None]:
        """Its plug-ins are imported as they were when it was planned."""
        with ExitStack() as stack:
            for plug_in in self.plug_ins:
                stack.enter_context(plug_in.as_planned())
            yield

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
        found: Mapping[str, PlugIn] | None = None,
        name: str = "",
    ) -> Self:
        """The papers' run with `changes` to its settings. `found` has plug-ins that are known."""
        settings = Settings(**paper_settings(model, dataset.name) | checked_settings(changes))
        check_model(model, settings)
        if not lookup(model).is_network:
            settings = replace(settings, workers=1)
        names = plug_in_names(model, settings_in_use(model, settings))
        plug_ins = tuple((found or {}).get(name) or PlugIn.find(name) for name in names)
        if is_plug_in(model) and settings.use_as == "auto":
            from hpcgnn.train.layer_or_model import with_use_settled

            settings = with_use_settled(model, settings)
        return cls(
            dataset=dataset, model=model, seed=seed, settings=settings, plug_ins=plug_ins, name=name
        )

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
            if value != getattr(_DEFAULTS, name) and (name, value) != _AS_BEFORE_WHOLE_MODELS
        }
        for role, plug_in in self.plug_in_roles.items():
            changed["source" if role == "model" else f"{role} source"] = plug_in.fingerprint
        changed |= {} if self.rerun is None else {"rerun": self.rerun}
        return stable_hash([TRAINING_VERSION, self.dataset.fingerprint, self.model, changed])

    @cached_property
    def run_id(self) -> str:
        return run_id_of(self.config_id, self.seed)

    def __str__(self) -> str:
        return f"{self.dataset.name} {self.name or self.model} seed {self.seed}"
