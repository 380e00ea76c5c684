"""Writing predictions and weights where the user wants them, whole or not at all."""

from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy

from hpcgnn.errors import HpcgnnError
from hpcgnn.files import atomic_write
from hpcgnn.report.formats import inert_in_spreadsheets

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
WEIGHT_SUFFIXES = (".safetensors",)


def check_target(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise HpcgnnError(f"{path} must be a file whose name ends in {' or '.join(suffixes)}.")


def write_table(frame: pl.DataFrame, path: Path) -> int:
    """Returns how many cells got an apostrophe, so that no spreadsheet runs them as formulas."""
    check_target(path, TABLE_SUFFIXES)
    with atomic_write(path, scratch=path.parent) as file:
        if path.suffix.lower() == ".parquet":
            frame.write_parquet(file)
            return 0
        inert = inert_in_spreadsheets(frame)
        inert.write_csv(file, separator="\t" if path.suffix.lower() == ".tsv" else ",")
    return sum(int((inert[text.name] != text).sum()) for text in frame.select(pl.col(pl.String)))


def write_weights(weights: dict[str, np.ndarray], metadata: dict[str, str], path: Path) -> None:
    check_target(path, WEIGHT_SUFFIXES)
    in_row_order = {name: np.array(array, order="C") for name, array in weights.items()}
    with atomic_write(path, scratch=path.parent) as file:
        file.write(safetensors.numpy.save(in_row_order, metadata))
