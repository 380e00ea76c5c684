"""Writing predictions and weights where the user wants them, whole or not at all."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import safetensors.numpy

from hpcgnn.cluster.events import Notice, OnEvent, ignore
from hpcgnn.errors import HpcgnnError
from hpcgnn.output_files import OutputFolder
from hpcgnn.report.formats import inert_in_spreadsheets
from hpcgnn.steps import STEPS

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
WEIGHT_SUFFIXES = (".safetensors",)

_COLUMNS_OF_0_2 = re.compile(
    r"id,prediction,probability,(split(,embedding_\d+)*|label,label_probability)"
)


def check_target(path: Path, suffixes: tuple[str, ...], *, force: bool = False) -> None:
    """Refuse a path that cannot or must not be written. Call it before any long work."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise HpcgnnError(f"{path} must be a file whose name ends in {' or '.join(suffixes)}.")
    if not force:
        OutputFolder(path.parent, _is_from_0_2).check(path.name)


def check_model_target(path: Path, *, force: bool = False) -> None:
    """A model's file may have any name that does not make it pass for something else."""
    if path.suffix.lower() in (*TABLE_SUFFIXES, *WEIGHT_SUFFIXES) or path.is_dir():
        raise HpcgnnError(f"{path} is no name for a model's file. Use one such as model.hpcgnn.")
    if not force:
        OutputFolder(path.parent).check(path.name)


def write_table(
    frame: pl.DataFrame, path: Path, *, force: bool = False, on_event: OnEvent = ignore
) -> None:
    check_target(path, TABLE_SUFFIXES, force=True)
    STEPS.info("writing %s", path.name)
    with OutputFolder(path.parent, _is_from_0_2).writing(path.name, force=force) as file:
        if path.suffix.lower() == ".parquet":
            frame.write_parquet(file)
            return
        inert = inert_in_spreadsheets(frame)
        inert.write_csv(file, separator=_separator(path))
    texts = frame.select(pl.col(pl.String))
    if changed := sum(int((inert[text.name] != text).sum()) for text in texts):
        note = (
            f"In {path.name}, {changed:,} values that a spreadsheet would run as formulas have "
            "an apostrophe in front. A Parquet file has them as they are."
        )
        on_event(Notice(note))


def write_weights(
    weights: dict[str, np.ndarray], metadata: dict[str, str], path: Path, *, force: bool = False
) -> None:
    check_target(path, WEIGHT_SUFFIXES, force=True)
    in_row_order = {name: np.array(array, order="C") for name, array in weights.items()}
    with OutputFolder(path.parent, _is_from_0_2).writing(path.name, force=force) as file:
        file.write(safetensors.numpy.save(in_row_order, metadata))


def _separator(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","


def _is_from_0_2(path: Path) -> bool:
    """It has exactly that release's columns or metadata, and no other program saved it since."""
    try:
        match path.suffix.lower():
            case ".safetensors":
                with safetensors.safe_open(path, "numpy") as file:
                    return set(file.metadata() or ()) == {"model", "settings", "classes"}
            case ".parquet":
                return bool(_COLUMNS_OF_0_2.fullmatch(",".join(pq.read_schema(path).names)))
        separator = _separator(path)
        with path.open("rb") as text:
            header = text.readline().decode().removesuffix("\n")
        if not _COLUMNS_OF_0_2.fullmatch(header.replace(separator, ",")):
            return False
        frame = pl.read_csv(content := path.read_bytes(), separator=separator, infer_schema=False)
        return frame.write_csv(separator=separator).encode() == content
    except ValueError, pl.exceptions.PolarsError, safetensors.SafetensorError:
        return False
