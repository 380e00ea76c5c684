"""What a validation score was measured on. Scores can be compared only where that is the same."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from hpcgnn.data.info import Dataset
from hpcgnn.task.splits import SPLITS
from hpcgnn.train.settings import Settings

_DEFAULTS = vars(Settings())


def validation_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide which nodes validate, which labels they carry and the metric."""
    names = ["split", "objective"]
    sizes = SPLITS[settings.get("split", _DEFAULTS["split"])].sizes
    if any(settings.get(name, _DEFAULTS[name]) != _DEFAULTS[name] for name in sizes):
        names += sizes
    if settings.get("label_noise_on_val") and settings.get("label_noise"):
        names += ["label_noise", "label_noise_kind"]
    return {name: settings.get(name, _DEFAULTS[name]) for name in names}


@dataclass(frozen=True, kw_only=True)
class Validation:
    fingerprint: str
    settings: tuple[tuple[str, Any], ...]
    draw: int
    """Which split and label noise the seed drew. Seeds share it where a split is given."""
    nodes: int = field(compare=False, repr=False)
    """Roughly how many validate: a given split is taken to have the usual share."""

    @classmethod
    def of(cls, dataset: Dataset, settings: Mapping[str, Any], seed: int) -> Self:
        """`settings` may leave out those at their defaults."""
        own = validation_settings(settings)
        is_fixed = own["split"] == "given" and "label_noise" not in own
        draw = seed % dataset.size.given_splits if is_fixed else seed
        sizes = _DEFAULTS | own
        nodes = round(sizes["val_fraction"] * dataset.size.nodes)
        if own["split"] == "per_class":
            nodes = sizes["val_per_class"] * dataset.size.classes
        return cls(
            fingerprint=dataset.fingerprint, settings=tuple(own.items()), draw=draw, nodes=nodes
        )
