"""Telling ids and row counters from quantities.

As features they would give away a sorted file's classes, or take the place of the stand-ins.
"""

import re

import numpy as np

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|uid)[\W\d_]*$|^_*(index|index_level|key|row|rowid)[\d_]*$)"
    r"|[a-z]I[dD]$|^(Unnamed: \d+)?$"
)
_FEWEST_IN_A_PATTERN = 20
_FEWEST_COUNTED = 8
_UNIX_TIMES = [(3e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]


def are_identifiers(name: str, values: np.ndarray) -> bool:
    """Whether these are whole numbers that never repeat, named, counted or as long as ids are."""
    values = values[~np.isnan(values)]
    if len(values) < 2 or (values[:100] % 1).any() or (values % 1).any():
        return False
    ordered = np.sort(values)
    gaps = np.diff(ordered)
    if _ID_NAME.search(name):
        # A few faulty ids must not make the column pass for a feature.
        return len(values) > 2 and bool(np.count_nonzero(gaps) >= 0.8 * len(gaps))
    lowest, highest = ordered[0], ordered[-1]
    is_time = any(start <= lowest and highest <= end for start, end in _UNIX_TIMES)
    if not gaps.all() or lowest < 0 or is_time or len(values) < _FEWEST_COUNTED:
        return False
    steps = np.diff(values)
    is_sorted = (steps > 0).all() or (steps < 0).all()
    return bool(
        (gaps == gaps[0]).all()
        # A quantity that so often differs by 1 would also have ties.
        or (gaps == 1).sum() >= _FEWEST_IN_A_PATTERN
        or (is_sorted and len(values) >= _FEWEST_IN_A_PATTERN)
        or (lowest >= 1e7 and len(f"{lowest:.0f}") == len(f"{highest:.0f}"))
        or np.median(ordered) >= 1e11
    )
