"""Search spaces as grid files write them, and as flat parameters for Optuna."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.plan.arguments import checked_value, folded, is_argument, one_by_one, setting_of
from hpcgnn.plan.validation import validation_settings
from hpcgnn.registry import is_plug_in, settings_in_use
from hpcgnn.train.components import lookup_component
from hpcgnn.train.settings import PLACEMENT_SETTINGS, Settings, checked_setting, written

_NEVER_SEARCHED = {*validation_settings({}), "label_noise_on_val", "use_as", *PLACEMENT_SETTINGS}
_DECIDE_WHAT_IS_USED = ("consistency", "head", "label_noise", "loss", "method", "residual_blocks")


class Suggester(Protocol):
    """What drawing needs of an Optuna trial."""

    def suggest_categorical(self, name: str, choices: Sequence[str]) -> Any: ...
    def suggest_int(self, name: str, low: int, high: int, *, step: int, log: bool) -> int: ...
    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None, log: bool
    ) -> float: ...


@dataclass(frozen=True)
class Categorical:
    values: tuple[Any, ...]

    def draw(self, trial: Suggester, name: str) -> Any:
        by_text = {written(value): value for value in self.values}
        return by_text[trial.suggest_categorical(name, list(by_text))]

    def params(self, name: str, value: Any) -> dict[str, Any] | None:
        """The parameters that give `value`, or None if it lies outside."""
        return {name: written(value)} if value in self.values else None


@dataclass(frozen=True)
class Range:
    low: Any
    high: Any
    step: Any = None
    log: bool = False

    def draw(self, trial: Suggester, name: str) -> Any:
        if isinstance(self.low, int):
            return trial.suggest_int(name, self.low, self.high, step=self.step or 1, log=self.log)
        value = trial.suggest_float(name, self.low, self.high, step=self.step, log=self.log)
        # Three digits are easier to publish, and 0.1 + 0.2 should be the run with 0.3.
        return min(max(float(f"{value:.{12 if self.step else 3}g}"), self.low), self.high)

    def params(self, name: str, value: Any) -> dict[str, Any] | None:
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return None
        steps = (value - self.low) / self.step if self.step else 0
        return {name: value} if math.isclose(steps, round(steps), abs_tol=1e-9) else None


@dataclass(frozen=True)
class Widths:
    """`hidden`: a number of layers, and a width for each or one for all."""

    layers: Categorical | Range
    width: Categorical | Range
    equal: bool

    def draw(self, trial: Suggester, name: str) -> tuple[int, ...]:
        layers = self.layers.draw(trial, "layers")
        return tuple(self.width.draw(trial, self._name(layer)) for layer in range(layers))

    def params(self, name: str, value: tuple[int, ...]) -> dict[str, Any] | None:
        parts = [self.layers.params("layers", len(value))]
        parts += [self.width.params(self._name(layer), width) for layer, width in enumerate(value)]
        if None in parts or (self.equal and len(set(value)) > 1):
            return None
        return {key: param for part in parts if part for key, param in part.items()}

    def _name(self, layer: int) -> str:
        return "width" if self.equal else f"width_{layer + 1}"


Dimension = Categorical | Range | Widths


@dataclass(frozen=True)
class Space:
    models: Categorical
    fixed: Mapping[str, Any]
    dimensions: Mapping[str, Dimension]
    whole_models: Collection[str] = ()

    @classmethod
    def of(
        cls,
        *,
        models: list[str],
        fixed: Mapping[str, Any],
        searched: Mapping[str, Any],
        whole_models: Collection[str] = (),
    ) -> Self:
        order = sorted(searched, key=lambda name: (name not in _DECIDE_WHAT_IS_USED, name))
        dimensions = {name: parse_dimension(name, searched[name]) for name in order}
        return cls(Categorical(tuple(models)), fixed, dimensions, whole_models)

    def use_of(self, model: str) -> dict[str, str]:
        if not is_plug_in(model):
            return {}
        return {"use_as": "model" if model in self.whole_models else "layer"}

    def draw(self, trial: Suggester) -> tuple[str, dict[str, Any]]:
        """A model, and those searched settings that have an effect on it."""
        model = self.models.draw(trial, "model")
        drawn: dict[str, Any] = {}
        for name, dimension in self.dimensions.items():
            so_far = Settings(**{**self.fixed, **drawn, **self.use_of(model)})
            is_used = setting_of(name) in settings_in_use(model, so_far)
            if is_used and not self._is_for_another_choice(name, so_far):
                drawn = folded(drawn | {name: dimension.draw(trial, name)}, self.fixed)
        return model, drawn

    def _is_for_another_choice(self, name: str, settings: Settings) -> bool:
        """As `loss_args.q` is, where the search has drawn a loss that takes no `q`."""
        role, _, argument = name.partition("_args.")
        choices = self.dimensions.get(role)
        if not (argument and isinstance(choices, Categorical)):
            return False
        takers = [c for c in choices.values if lookup_component(role, c).may_take(argument)]
        return bool(takers) and getattr(settings, role) not in takers

    def flattened(self, recipe: Mapping[str, Any]) -> dict[str, Any]:
        """A table of arguments is taken apart, unless it is searched as a whole."""
        whole = {name: value for name, value in recipe.items() if name in self.dimensions}
        return whole | one_by_one({k: v for k, v in recipe.items() if k not in whole})

    def params(self, recipe: Mapping[str, Any]) -> dict[str, Any] | None:
        """The parameters that give a recipe's searched settings, or None if it lies outside."""
        params = self.models.params("model", recipe.get("model")) or {}
        recipe = self.flattened(recipe)
        for name in self.dimensions.keys() & recipe.keys():
            part = self.dimensions[name].params(name, checked_value(name, recipe[name]))
            if part is None:
                return None
            params |= part
        return params


def parse_dimension(name: str, entry: Any) -> Dimension:
    if name in _NEVER_SEARCHED:
        raise HpcgnnError(f"{name} cannot be searched: list its values under [vary] instead.")
    if name != "hidden" or not isinstance(entry, dict):
        return _parse_values(name, entry, name)
    _check_keys(name, entry, required={"width"}, optional={"layers", "equal"})
    return Widths(
        layers=_parse_values("hidden.layers", entry.get("layers", 3), "head_hidden"),
        width=_parse_values("hidden.width", entry["width"], "head_hidden"),
        equal=entry.get("equal", False) is True,
    )


def _parse_values(name: str, entry: Any, like: str) -> Categorical | Range:
    """`like` is the setting whose rules the values must keep."""

    def checked(value: Any) -> Any:
        if is_argument(like):
            return checked_value(like, value)
        return checked_setting(like, value, called=name)

    if not isinstance(entry, dict):
        values = entry if isinstance(entry, list) else [entry]
        if not values:
            raise HpcgnnError(f"The search lists no value for {name}.")
        return Categorical(
            tuple({written(value): value for value in map(checked, values)}.values())
        )
    _check_keys(name, entry, required={"low", "high"}, optional={"step", "log"})
    low, high, log = checked(entry["low"]), checked(entry["high"]), entry.get("log", False) is True
    step = checked(entry["step"]) if "step" in entry else None
    kinds = {type(number) for number in (low, high, step or low)}
    if not (kinds <= {int, float} and -math.inf < low <= high < math.inf):
        raise HpcgnnError(f"A range of {name} needs two numbers, with low no greater than high.")
    if float in kinds:
        low, high = float(low), float(high)
    if log and (step is not None or low <= 0):
        raise HpcgnnError(f"A log range of {name} starts above 0 and has no step.")
    if step is not None and not (step > 0 and Range(low, high, step).params(name, high)):
        raise HpcgnnError(f"The step of {name} must lead from low to high.")
    return Range(low, high, step, log)


def _check_keys(name: str, entry: dict[str, Any], required: set[str], optional: set[str]) -> None:
    for key in entry.keys() - required - optional:
        raise unknown_name(f"key of {name},", key, required | optional)
    for key in sorted(required - entry.keys()):
        raise HpcgnnError(f"The search of {name} needs {key}.")
    for key in entry.keys() & {"log", "equal"}:
        if not isinstance(entry[key], bool):
            raise HpcgnnError(f"{name}.{key} must be true or false, not {entry[key]!r}.")
