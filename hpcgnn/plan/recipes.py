"""Which graphs a recipe suits."""

import math
from collections.abc import Mapping
from typing import Any

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.task.traits import Traits

SUITS = "suits"
"""The key of a recipe that holds a range for each of some traits."""


def check_suits(ranges: Any) -> None:
    shape = "suits holds a range for each trait, as in suits.homophily = { low = 0.3 }."
    if not isinstance(ranges, dict):
        raise HpcgnnError(shape)
    for name, ends in ranges.items():
        if name not in Traits._fields:
            raise unknown_name("trait", name, Traits._fields)
        is_range = isinstance(ends, dict) and ends and ends.keys() <= {"low", "high"}
        if not (is_range and all(type(end) in (int, float) for end in ends.values())):
            raise HpcgnnError(shape)


def suits(recipe: Mapping[str, Any], traits: Traits) -> bool:
    """A range includes its low and not its high. A trait that is unknown rules nothing out."""
    return all(
        math.isnan(value := getattr(traits, name))
        or ends.get("low", -math.inf) <= value < ends.get("high", math.inf)
        for name, ends in recipe.get(SUITS, {}).items()
    )
