"""Reading the classes, and refusing labels that would give a wrong result."""

import re

import numpy as np
import polars as pl

from hpcgnn.data.graph import UNLABELLED
from hpcgnn.data.imported import check_classes
from hpcgnn.data.limits import FEWEST_LABELS
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.table import (
    MISSING_WORDS,
    Table,
    as_names,
    normalised,
    spelling,
    without_zero_decimals,
)
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import quoted

LABEL_NAMES = ("label", "class")

_MAY_BE_MISSING = (*MISSING_WORDS, "unknown", "unlabelled", "unlabeled", "missing")
_LONGEST_LABEL = 1000
_MOST_GRADES = 21
"""As on a scale from 0 to 10 in halves."""
_FEWEST_TO_SHOW_A_COPY = 30
_ROWS_SAMPLED = 1000
_DECIMAL_OR_INTERVAL = re.compile(r"-?\d+,5|[\[(][-\w.+, ]+\)|\([-\w.+, ]+\]")
_SEVERAL = "holds several labels, and a node has one class"
_OR_CLASSES = "If these are the classes, name the column with --category too"


def read_labels(
    table: Table, column: pl.Series, options: TableOptions
) -> tuple[np.ndarray, list[str]]:
    """Each row's class number, and the sorted names of the classes."""
    if isinstance(column.dtype, pl.List | pl.Array):
        lists = column.cast(pl.List(pl.String))
        table.refuse(lists.list.join(", "), lists.list.len() > 1, _SEVERAL)
        column = lists.list.first()
    text = table.text(column)
    table.refuse(
        text, text.str.len_chars() > _LONGEST_LABEL, f"is over {_LONGEST_LABEL:,} characters long"
    )
    blanks = list(options.unlabelled)
    is_blank = text.is_in(blanks) | without_zero_decimals(text).is_in(blanks)
    text = as_names(normalised(text.set(is_blank.fill_null(False), None), "NFC"))
    if not blanks:
        doubtful = [*_MAY_BE_MISSING, "-1"] if (text == "0").any() else _MAY_BE_MISSING
        table.refuse(
            text,
            text.str.to_lowercase().is_in(doubtful),
            "may be a class or a missing label. Name it with --unlabelled if it is missing, "
            "or pass --unlabelled '' to keep it as a class",
        )
    counts = text.drop_nulls().alias("name").value_counts().sort("name")
    names, sizes = counts["name"], counts["count"].to_numpy()
    try:
        check_classes(names.to_list(), sizes)
    except HpcgnnError as error:
        rows = table.rows.filter(text.is_not_null())
        span = f", rows {rows[0]} to {rows[-1]}" if len(rows) else ""
        raise HpcgnnError(f"{table.origin}{span}, column {quoted(text.name)}. {error}") from error
    if options.kinds(table).get(column.name) != "category":
        _refuse_quantities(table, text, names, sizes)
        _refuse_several(table, text, names)
    _refuse_misspelt(table, text)
    codes = text.cast(pl.Enum(names)).to_physical().cast(pl.Int64).fill_null(UNLABELLED)
    return codes.to_numpy(), names.to_list()


def refuse_copy(table: Table, column: pl.Series, labels: np.ndarray) -> None:
    """Refuse a feature that gives the label away, and says nothing of the nodes to predict."""
    is_labelled = labels != UNLABELLED
    if is_labelled.all() and len(labels) < _FEWEST_TO_SHOW_A_COPY:
        return
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Null):
        return
    if 2 * column.head(_ROWS_SAMPLED).n_unique() > _ROWS_SAMPLED:
        return
    values = column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    known, classes = values[is_labelled], labels[is_labelled]
    if 2 * np.isin(values[~is_labelled], known).sum() > (~is_labelled).sum():
        return
    sizes = np.bincount(classes)
    pairs, counts = np.unique(known * len(sizes) + classes, return_counts=True)
    commonest = np.zeros(known.max() + 1, np.int64)
    np.maximum.at(commonest, pairs // len(sizes), counts)
    # A value's first node is a free hit, and only one for each class is allowed.
    hits = commonest.sum() - max(np.count_nonzero(commonest) - len(sizes), 0)
    guessing_errors = len(known) - sizes.max()
    if guessing_errors >= FEWEST_LABELS and len(known) - hits <= 0.02 * guessing_errors:
        raise HpcgnnError(
            f"{table.origin}: column {quoted(column.name)} gives the label away, as its values "
            f"settle the class of {commonest.sum():,} of the {len(known):,} labelled nodes. "
            "Leave it out with --ignore. If it is known before the label is, keep it with "
            "--category or --number."
        )


def _refuse_quantities(
    table: Table, labels: pl.Series, names: pl.Series, sizes: np.ndarray
) -> None:
    numbers = names.str.replace(",", ".").cast(pl.Float64, strict=False)
    if numbers.has_nulls() or len(names) <= _MOST_GRADES:
        return
    values = numbers.to_numpy()
    is_scattered = np.ptp(values) > 2 * len(values) and 3 * (sizes == 1).sum() > len(sizes)
    if is_scattered or (values % 1).any():
        raise HpcgnnError(
            f"{table.origin}: column {quoted(labels.name)} holds {len(names):,} numbers from "
            f"{values.min():g} to {values.max():g}, which look like a quantity and not classes. "
            f"Put them into bins. {_OR_CLASSES}."
        )


def _refuse_several(table: Table, labels: pl.Series, names: pl.Series) -> None:
    parts = {name: re.split(r"\s*[|;,]\s*", re.sub(r"""[][(){}'"]""", "", name)) for name in names}
    single = {pieces[0] for pieces in parts.values() if len(pieces) == 1}

    def is_several(name: str) -> bool:
        if len(parts[name]) == 1 or _DECIMAL_OR_INTERVAL.fullmatch(name):
            return False
        are_classes = [part in single for part in parts[name]]
        # A comma also stands in names such as "Paris, Texas".
        is_list = name[0] in "[{" or (re.search("[|;]", name) is not None and any(are_classes))
        return is_list or all(are_classes)

    several = list(filter(is_several, names))
    table.refuse(labels, labels.is_in(several), f"{_SEVERAL}. {_OR_CLASSES}")


def _refuse_misspelt(table: Table, labels: pl.Series) -> None:
    names = labels.drop_nulls().unique(maintain_order=True)
    # The letters a and A may well be two classes.
    names = names.filter(names.str.len_chars() > 1)
    spellings = spelling(names)
    if len(repeats := (~spellings.is_first_distinct()).arg_true()):
        first, second = names.filter(spellings == spellings[repeats[0]])[:2]
        problem = f"is nearly the class {quoted(first)}. Spell them alike, or further apart"
        table.refuse(labels, labels == second, problem)
