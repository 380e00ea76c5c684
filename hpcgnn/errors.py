"""Errors that the user can act on. The CLI prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class HpcgnnError(Exception):
    """A fault in the input or the surroundings, with a message that names the cause."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> HpcgnnError:
    """The error for a misspelt name, with the nearest valid one."""
    choices = sorted(valid)
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return HpcgnnError(f"Unknown {kind} {name!r}.{hint} The choices are: {', '.join(choices)}.")
