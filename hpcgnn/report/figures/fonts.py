"""Names in any script. An installed font draws them, or else the caption spells them out."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from hpcgnn.report.figures.spec import FigureSpec

DEFAULT = "DejaVu Sans"
"""It comes with matplotlib, and covers Latin, Greek and Cyrillic among others."""

_BEYOND_LATIN = re.compile("[^\0-ɏ]")


def legible(figure: FigureSpec) -> tuple[FigureSpec, list[str]]:
    """The figure with a number for each text that no font covers, and the fonts that it needs."""
    fonts = {DEFAULT: None}
    numbers: dict[str, str] = {}

    def checked(value: Any) -> Any:
        if isinstance(value, dict):
            return {checked(key): checked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(checked, value))
        if not isinstance(value, str):
            return value
        found = [font_with(letter) for letter in _BEYOND_LATIN.findall(value)]
        if None in found:
            return numbers.setdefault(value, f"[{len(numbers) + 1}]")
        fonts.update(dict.fromkeys(filter(None, found)))
        return value

    panels = checked(figure.panels)
    key = "; ".join(f"{number} {text}" for text, number in numbers.items())
    note = f" No installed font has the letters of these names: {key}." if key else ""
    return replace(figure, panels=panels, caption=figure.caption + note), list(fonts)


@cache
def font_with(letter: str) -> str | None:
    from matplotlib import font_manager  # slow to import

    if font_manager.get_font(font_manager.findfont(DEFAULT)).get_char_index(ord(letter)):
        return DEFAULT
    return next((name for name, letters in _installed().items() if ord(letter) in letters), None)


@cache
def _installed() -> dict[str, set[int]]:
    """The letters of each font, with upright sans-serif ones first.

    Matplotlib's own list of fonts misses those that were installed since its first use.
    """
    from matplotlib import font_manager, ft2font

    found: dict[str, set[int]] = {}
    for path in sorted(font_manager.findSystemFonts(), key=lambda p: ("Sans" not in p, p)):
        try:
            font = ft2font.FT2Font(path)
            if font.scalable and font.style_flags == ft2font.StyleFlags.NORMAL:
                font_manager.fontManager.addfont(path)
                found.setdefault(font.family_name, set(font.get_charmap()))
        except OSError, RuntimeError, NotImplementedError:
            continue
    return found
