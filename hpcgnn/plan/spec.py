"""A run as it is asked for: the models, the papers' defaults for each, and the run's id."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.task.task import Rerun
from hpcgnn.train.plug_ins import PlugIn, is_plug_in
from hpcgnn.train.settings import Settings, checked_settings, science

TRAINING_VERSION = 1
"""Raise this when the same settings come to mean a different computation."""

ENCODERS = ("tag", "sage", "gcn", "gat", "gen", "cheb")
MODELS = (*ENCODERS, "mlp", "one-layer")
ACROSS_MODELS = "best"
"""What a study across models is called where a model's name would stand."""
ENSEMBLE = "ensemble"
"""The model of a row that averages other runs."""

WIDTH_CLASSES: dict[str, dict[str, Any]] = {
    "A": {"hidden": (1950, 1950, 1950), "head_hidden": 2000},
    "B": {"hidden": (1550, 1550, 1550), "head_hidden": 1700},
    "C": {"hidden": (550, 550, 550), "head_hidden": 700},
}

_PLUG_IN = "plug-in"
_MODELS_THAT_USE = {
    **dict.fromkeys(
        ("hidden", "dropout", "norm", "residual", "linear_skip"), (*ENCODERS, _PLUG_IN)
    ),
    "layer_args": (_PLUG_IN,),
    "gat_heads": ("gat",),
    "k": ("tag", "cheb"),
    "learn_aggregator": ("gen",),
    "head": (*ENCODERS, _PLUG_IN, "mlp"),
}
_DEFAULTS = Settings()


def check_model(model: str, settings: Settings = _DEFAULTS) -> None:
    # `GCN` is a whole model in PyG, and more likely a slip for `gcn`.
    if model not in MODELS and (not is_plug_in(model) or model.lower() in MODELS):
        raise unknown_name("model", model, MODELS)
    if model == "mlp" and settings.head == "none":
        raise HpcgnnError("The model mlp is the head alone, so it cannot have head=none.")
    if model == "gat" and any(width % settings.gat_heads for width in settings.hidden):
        raise HpcgnnError(
            f"gat_heads={settings.gat_heads} must divide each width in {list(settings.hidden)}."
        )


def paper_settings(model: str, dataset: str) -> dict[str, Any]:
    """Where the papers' settings for this model and dataset differ from `Settings()`."""
    if model == "one-layer":
        return {"epochs": 200, "lr": 0.01, "feature_scaling": "max"}
    if model in ENCODERS and dataset == "wikics":
        return WIDTH_CLASSES["B"]
    if model == "sage":
        return WIDTH_CLASSES["A"]
    if model in ("tag", "gcn") and dataset in ("amazon-computers", "pubmed"):
        return WIDTH_CLASSES["B"]
    return {}


def settings_in_use(model: str, settings: Settings) -> dict[str, Any]:
    """The settings that have an effect on this run."""
    kind = _PLUG_IN if is_plug_in(model) else model
    unused = {name for name, models in _MODELS_THAT_USE.items() if kind not in models}
    if "head" in unused or settings.head != "mlp":
        unused |= {"head_hidden", "head_dropout"}
    if settings.label_noise == 0:
        unused |= {"label_noise_kind", "label_noise_on_val"}
    return {name: value for name, value in vars(settings).items() if name not in unused}


def layer_widths(model: str, settings: Settings, *, features: int, classes: int) -> list[int]:
    """The width of the input and of each graph layer."""
    if model == "mlp":
        return [features]
    if model == "one-layer":
        return [features, classes]
    *inner, last = settings.hidden
    return [features, *inner, classes if settings.head == "none" else last]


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
    def most_workers(self) -> int:
        return 1 if self.plug_in else self.dataset.size.nodes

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
        plug_in = plug_in or (PlugIn.find(model) if is_plug_in(model) else None)
        return cls(dataset=dataset, model=model, seed=seed, settings=settings, plug_in=plug_in)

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
