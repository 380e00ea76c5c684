"""From a node table's remaining columns to the feature matrix. No label is involved."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, NamedTuple, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from pydantic import Field

from hpcgnn.data.graph import FeatureMatrix, count_nonzeros
from hpcgnn.data.ids import ids_from_arrays, ids_to_arrays
from hpcgnn.data.limits import check_size
from hpcgnn.data.records import Array, Record
from hpcgnn.data.stand_in import random_coordinates, stand_in_features
from hpcgnn.data.tables.choice import ColumnEncoder, fit_column
from hpcgnn.data.tables.columns import Block, CategoryEncoder, NumberEncoder, VectorEncoder
from hpcgnn.data.tables.nodes import node_numbers
from hpcgnn.data.tables.numbers import read_vectors, required_numbers, vector_places
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.table import Table
from hpcgnn.data.tables.text import TextEncoder
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import listed, quoted

_MOST_COLUMNS_NAMED = 12
_FEWEST_WORDS_A_NODE = 5
"""Shorter text, such as a name, says too little to take the place of the stand-ins."""
_ROWS_AT_ONCE = 1 << 14


class StandIns(Record):
    """A known id starts from the coordinates that it had at import, and a new one from 0."""

    ids: dict[str, Array]
    nodes: int
    mean_log_degree: float

    def transform(self, ids: pl.Series, edge_index: np.ndarray, origin: str) -> np.ndarray:
        earlier = node_numbers(ids, ids_from_arrays(self.ids, self.nodes))
        if 2 * earlier.count() < self.nodes:
            raise HpcgnnError(
                f"{origin} holds {earlier.count():,} of the {self.nodes:,} nodes that were "
                "imported. That graph had no features, so its model knows nodes by their place "
                "in it. Give the new nodes together with the old ones, under the same ids."
            )
        places = random_coordinates(self.nodes)[earlier.fill_null(0).to_numpy()]
        places[earlier.is_null().to_numpy()] = 0
        return stand_in_features(edge_index, places, self.mean_log_degree)[0]


class Features(NamedTuple):
    matrix: FeatureMatrix
    notes: list[str]


class FeatureEncoder(Record):
    columns: tuple[Annotated[ColumnEncoder, Field(discriminator="kind")], ...]
    stand_ins: StandIns | None

    @classmethod
    def fit_transform(
        cls,
        table: Table,
        columns: list[pl.Series],
        ids: pl.Series,
        edge_index: np.ndarray,
        options: TableOptions,
    ) -> tuple[Self, Features]:
        encoders: list[ColumnEncoder] = []
        blocks: list[Block] = []
        width, names_by_use, kinds = 0, defaultdict(list), options.kinds(table)
        for column in columns:
            fitted = fit_column(table, column, kinds.get(column.name), options.decimal)
            details = f" ({', '.join(fitted.details)})" if fitted.details else ""
            names_by_use[fitted.use].append(quoted(column.name) + details)
            if fitted.encoder is not None:
                encoders.append(fitted.encoder)
                blocks += fitted.blocks
                check_size(features=(width := width + sum(b.shape[1] for b in fitted.blocks)))
        notes = [
            f"  {use}: {listed(names, _MOST_COLUMNS_NAMED)}." for use, names in names_by_use.items()
        ]
        check_size(values=(values := sum(map(count_nonzeros, blocks))))
        if not values:
            encoders, blocks = [], []
        stand_ins = None
        is_text = all(isinstance(encoder, TextEncoder) for encoder in encoders)
        if is_text and values < _FEWEST_WORDS_A_NODE * len(ids):
            block, mean_log_degree = stand_in_features(edge_index, random_coordinates(len(ids)))
            blocks.append(block)
            kept = ids_to_arrays(ids) if ids.dtype == pl.String else {}
            stand_ins = StandIns(ids=kept, nodes=len(ids), mean_log_degree=mean_log_degree)
        return cls(columns=tuple(encoders), stand_ins=stand_ins), Features(_joined(blocks), notes)

    def transform(
        self, table: Table, ids: pl.Series, edge_index: np.ndarray, decimal: str | None
    ) -> Features:
        blocks: list[Block] = []
        notes: list[str] = []
        columns = table.columns_of_import([encoder.name for encoder in self.columns])
        for encoder, column in zip(self.columns, columns, strict=True):
            blocks += _transformed(encoder, table, column, decimal, notes)
        if self.stand_ins is not None:
            blocks.append(self.stand_ins.transform(ids, edge_index, table.origin))
        return Features(_joined(blocks), notes)


def _transformed(
    encoder: ColumnEncoder, table: Table, column: pl.Series, decimal: str | None, notes: list[str]
) -> Iterator[Block]:
    match encoder:
        case NumberEncoder():
            numbers = required_numbers(table, column, decimal)
            if column.count() and (encoder.seconds is None) != (numbers.seconds is None):
                held = "numbers" if encoder.seconds is None else "dates"
                table.refuse(column, column.is_not_null(), f"is unlike the {held} at import")
            if not encoder.flags_missing and (missing := np.isnan(numbers.values).sum()):
                notes.append(
                    f"Column {quoted(column.name)} was complete at import, and now lacks "
                    f"{missing:,} of its values. They count as typical ones."
                )
            yield encoder.transform(numbers)
        case VectorEncoder():
            vectors = read_vectors(table, column)
            places = vector_places(table, vectors, len(encoder.places))
            for place, numbers in zip(encoder.places, places, strict=True):
                if place is not None:
                    yield place.transform(numbers)
        case CategoryEncoder():
            names = encoder.names(table.text(column))
            unseen = names.filter(~names.is_in(encoder.values))
            if len(unseen) and not encoder.has_rest:
                shown = listed([quoted(name) for name in unseen.unique().sort()], 3)
                notes.append(
                    f"Column {quoted(column.name)} has new values in {len(unseen):,} of its rows, "
                    f"which count as empty: {shown}."
                )
            yield encoder.transform(names)
        case TextEncoder():
            yield encoder.transform(table.text(column))


def _joined(blocks: list[Block]) -> FeatureMatrix:
    """The blocks side by side, in the form that takes less memory."""
    nodes, widths = blocks[0].shape[0], [block.shape[1] for block in blocks]
    if 4 * sum(map(count_nonzeros, blocks)) <= nodes * sum(widths):
        return sp.hstack([sp.csc_array(block) for block in blocks], format="csc").tocsr()
    matrix, ends = np.empty((nodes, sum(widths)), np.float32), np.cumsum(widths)
    dense = []
    for block, start, end in zip(blocks, ends - widths, ends, strict=True):
        if isinstance(block, np.ndarray):
            dense.append((block, matrix[:, start:end]))
        else:
            matrix[:, start:end] = block.toarray()
    # Whole columns, written one by one, would miss the processor's cache at every value.
    for first in range(0, nodes, _ROWS_AT_ONCE):
        for block, place in dense:
            place[first : first + _ROWS_AT_ONCE] = block[first : first + _ROWS_AT_ONCE]
    return matrix
