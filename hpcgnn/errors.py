"""Errors that the user can act on. The CLI prints them without a traceback."""

from collections.abc import Iterable
from difflib import SequenceMatcher


class HpcgnnError(Exception):
    """A fault in the input or the surroundings, with a message that names the cause."""


class CannotWrite(HpcgnnError):
    """A file could not be written, as on a full or read-only disk."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> HpcgnnError:
    """The error for a misspelt name, with the nearest valid one."""
    choices = sorted(valid)

    def likeness(choice: str) -> tuple[float, float]:
        # The second figure ignores order, which settles swapped letters in short names.
        matcher = SequenceMatcher(None, name.lower(), choice.lower())
        return matcher.ratio(), matcher.quick_ratio()

    nearest = max(choices, key=likeness)
    hint = f" Did you mean {nearest!r}?" if likeness(nearest)[0] >= 0.5 else ""
    return HpcgnnError(f"Unknown {kind} {name!r}.{hint} The choices are: {', '.join(choices)}.")
