"""The node table's columns that are not features: ids, labels and the split."""

from typing import NamedTuple

import numpy as np
import polars as pl

from hpcgnn.data.graph import TEST, TRAIN, UNLABELLED, UNUSED, VAL
from hpcgnn.data.imported import SPLIT_PARTS, check_classes, quoted
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.table import (
    MISSING_WORDS,
    Table,
    as_names,
    folded,
    spelling,
    without_zero_decimals,
)
from hpcgnn.errors import HpcgnnError

_ID_NAMES = ("id", "node_id", "node")
_LABEL_NAMES = ("label", "class")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("none", "unused", *MISSING_WORDS), UNUSED),
}
_LONGEST_LABEL = 1000


class Roles(NamedTuple):
    id: pl.Series | None
    label: pl.Series
    split: pl.Series | None
    ignored: list[pl.Series]
    indexes: list[pl.Series]
    features: list[pl.Series]


def is_node_header(options: TableOptions, cells: list[str]) -> bool:
    names = _LABEL_NAMES if options.label is None else [options.label]
    return not set(map(folded, names)).isdisjoint(map(folded, cells))


def find_roles(table: Table, options: TableOptions) -> Roles:
    ignored = [table.column(name, "--ignore") for name in options.ignore]
    taken = dict.fromkeys(map(id, ignored), "--ignore")
    found: dict[str, pl.Series] = {}
    for role in ("id", "label", "split"):
        if (name := getattr(options, role)) is not None:
            found[role] = table.column(name, f"--{role}")
            if other := taken.get(id(found[role])):
                raise HpcgnnError(f"{other} and --{role} both name the column {quoted(name)}.")
            taken[id(found[role])] = f"--{role}"
    taken |= {id(table.column(name, "--category")): "" for name in options.category}
    for role, names in (("id", _ID_NAMES), ("label", _LABEL_NAMES), ("split", ["split"])):
        column = None if role in found else table.find(names)
        if column is not None and id(column) not in taken:
            found[role] = column
    if "label" not in found:
        raise table.lacks("needs --label to name the column of classes")
    used = set(map(id, [*ignored, *found.values()]))
    rest = [column for column in table.columns if id(column) not in used]
    for column in rest:
        table.find([column.name])  # Refuses a name that stands twice.
    indexes = [column for column in rest if _is_row_index(column)]
    features = [column for column in rest if not _is_row_index(column)]
    return Roles(found.get("id"), found["label"], found.get("split"), ignored, indexes, features)


def read_ids(table: Table, roles: Roles) -> pl.Series | None:
    if roles.id is None:
        row_numbers = pl.int_range(len(table), eager=True)
        misleading = [c for c in roles.indexes if (c.cast(pl.Int64) != row_numbers).any()]
        for column in misleading + roles.features:
            if _could_be_ids(column):
                raise HpcgnnError(
                    f"{table.origin}: column {quoted(column.name)} could hold the ids. Name the "
                    "ids with --id, or leave it out with --ignore if edges give row numbers."
                )
        if len(gaps := (table.rows.diff() > 1).arg_true()):
            raise HpcgnnError(
                f"{table.origin}, row {table.rows[gaps[0]] - 1} is empty. Without ids it may be "
                "a node or a blank line: remove it, or add a column of ids."
            )
        return None
    text = table.text(roles.id)
    table.refuse(text, text.is_null(), "is no id. Every node needs one")
    table.refuse(
        text,
        (text == text.name) & (table.text(roles.label) == roles.label.name),
        "repeats the header",
    )
    is_total = text.str.contains(r"(?i)^((grand |sub)?totals?|sum):?$") & (
        table.rows == table.rows[-1]
    )
    table.refuse(text, is_total & roles.label.is_null(), "looks like a row of totals. Remove it")
    ids = as_names(text)
    if (is_repeat := ~ids.is_first_distinct()).any():
        earlier = table.rows.filter(ids == ids.filter(is_repeat)[0])[0]
        table.refuse(text, is_repeat, f"repeats the id in row {earlier}")
    return ids


def read_labels(
    table: Table, column: pl.Series, options: TableOptions
) -> tuple[np.ndarray, list[str]]:
    """Each node's class number, and the sorted names of the classes."""
    text = table.text(column)
    table.refuse(
        text, text.str.len_chars() > _LONGEST_LABEL, f"is over {_LONGEST_LABEL:,} characters long"
    )
    blanks = list(options.unlabelled)
    is_blank = text.is_in(blanks) | without_zero_decimals(text).is_in(blanks)
    text = as_names(text.set(is_blank.fill_null(False), None).str.normalize("NFC"))
    if not blanks:
        doubtful = [*MISSING_WORDS, "-1"] if (text == "0").any() else MISSING_WORDS
        table.refuse(
            text,
            text.str.to_lowercase().is_in(doubtful),
            "may be a class or a missing label. Name it with --unlabelled if it is missing, "
            "or pass --unlabelled '' to keep it as a class",
        )
    names = text.drop_nulls().unique().sort()
    try:
        check_classes(names.to_list(), labelled=text.count())
    except HpcgnnError as error:
        rows = table.rows.filter(text.is_not_null())
        span = f", rows {rows[0]} to {rows[-1]}" if len(rows) else ""
        raise HpcgnnError(f"{table.origin}{span}, column {quoted(text.name)}. {error}") from error
    _refuse_misspelt(table, text)
    codes = text.cast(pl.Enum(names)).to_physical().cast(pl.Int64).fill_null(UNLABELLED)
    return codes.to_numpy(), names.to_list()


def read_split(table: Table, column: pl.Series, labels: np.ndarray) -> np.ndarray:
    text = table.text(column)
    words = text.str.to_lowercase().fill_null("none")
    table.refuse(
        text,
        ~words.is_in(list(_SPLIT_WORDS)),
        "is not train, val, test or empty. If this is no split, use --category or --ignore",
    )
    codes = words.replace_strict(_SPLIT_WORDS).to_numpy()
    for code, part in SPLIT_PARTS.items():
        if not ((codes == code) & (labels != UNLABELLED)).any():
            raise HpcgnnError(
                f"{table.origin}: column {quoted(text.name)} puts no labelled node in {part}. "
                "A split needs train, val and test. To do without it, use --ignore."
            )
    return codes[None]


def _refuse_misspelt(table: Table, labels: pl.Series) -> None:
    names = labels.drop_nulls().unique(maintain_order=True)
    # The letters a and A may well be two classes.
    names = names.filter(names.str.len_chars() > 1)
    spellings = spelling(names)
    if len(repeats := (~spellings.is_first_distinct()).arg_true()):
        first, second = names.filter(spellings == spellings[repeats[0]])[:2]
        problem = f"is nearly the class {quoted(first)}. Spell them alike, or further apart"
        table.refuse(labels, labels == second, problem)


def _is_row_index(column: pl.Series) -> bool:
    """Whether pandas or R added it. As a feature, it would give away a sorted file's classes."""
    if column.name not in ("", "index", "Unnamed: 0", "__index_level_0__"):
        return False
    return _could_be_ids(column) and column.cast(pl.Int64, strict=False).null_count() == 0


def _could_be_ids(column: pl.Series) -> bool:
    if not (column.dtype == pl.String or column.dtype.is_numeric()):
        return False
    text = without_zero_decimals(column.cast(pl.String))
    has_fractions = text.str.contains(r"^[-+]?[0-9]*[.,][0-9]").any()
    # A few faulty ids must not make the column pass for a feature.
    return not has_fractions and text.drop_nulls().n_unique() >= 0.8 * len(text)
