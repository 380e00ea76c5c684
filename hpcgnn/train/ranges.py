"""The values that a numeric setting or argument may take."""

from collections.abc import Callable
from typing import Any

from hpcgnn.errors import HpcgnnError

Range = tuple[Callable[[float], bool], str]

AT_LEAST_ONE: Range = (lambda value: 1 <= value < 2**31, "from 1 to 2147483647")
ABOVE_ZERO: Range = (lambda value: value > 0, "above 0")
NOT_NEGATIVE: Range = (lambda value: value >= 0, "of at least 0")
BELOW_ONE: Range = (lambda value: 0 <= value < 1, "from 0 to below 1")
UP_TO_ONE: Range = (lambda value: 0 < value <= 1, "above 0 and up to 1")
FRACTION: Range = (lambda value: 0 < value < 1, "above 0 and below 1")


def checked_number(name: str, value: Any, kind: type, allowed: Range) -> Any:
    is_allowed, wording = allowed
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and abs(value) < 1e308 and is_allowed(value) and kind(value) == value):
        noun = "a whole number" if kind is int else "a number"
        raise HpcgnnError(f"{name} must be {noun} {wording}, not {value!r}.")
    return kind(abs(value))
