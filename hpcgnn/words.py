"""Wording that messages share."""

from collections.abc import Sequence

_MOST_LISTED = 20
_LONGEST_QUOTE = 60


def quoted(value: object) -> str:
    """A user's text for a message: short, and with control characters spelt out."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def listed(items: Sequence[object], most: int = _MOST_LISTED) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"
