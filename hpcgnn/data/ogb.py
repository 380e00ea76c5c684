"""The folder of a node-property dataset of the Open Graph Benchmark, as it is downloaded."""

from pathlib import Path

import numpy as np
import polars as pl

from hpcgnn.data.arrays import ArrayOptions, read_arrays
from hpcgnn.data.imported import Imported
from hpcgnn.data.tables.files import reading, unpacked
from hpcgnn.errors import HpcgnnError

_ARRAY_NAMES = {"edge": "edge_index", "node-feat": "x", "node-label": "y"}


def read_ogb(folder: Path, options: ArrayOptions) -> Imported:
    """`folder` holds `raw` and `split`, or is `raw`. The pickles in `processed` stay unread."""
    if not (folder / "raw").is_dir() and folder.resolve().name == "raw":
        folder = folder.resolve().parent
    files = _csv_files(folder / "raw")
    if not {"edge", "node-label"} <= files.keys():
        raise HpcgnnError(
            f"{folder} is a folder, but not one of OGB's with one type of node: it lacks "
            "raw/edge.csv.gz or raw/node-label.csv.gz."
        )
    asked = (options.weight, options.edge_type, options.time)
    files = {_ARRAY_NAMES.get(name, name): path for name, path in files.items()}
    files = {name: path for name, path in files.items() if not name.startswith("num-")}
    arrays = {
        name: _read(path, name) if name in (*_ARRAY_NAMES.values(), *asked) else np.zeros(0)
        for name, path in files.items()
    }
    schemes = sorted(path for path in (folder / "split").glob("*") if path.is_dir())
    if len(schemes) > 1:
        names = ", ".join(scheme.name for scheme in schemes)
        raise HpcgnnError(f"{folder / 'split'} holds the splits {names}. Leave one of them there.")
    for scheme in schemes:
        arrays |= {part: _read(path, part) for part, path in _csv_files(scheme).items()}
    try:
        return read_arrays(arrays, options)
    except HpcgnnError as error:
        raise HpcgnnError(f"Cannot import {folder}. {error}") from error


def _csv_files(folder: Path) -> dict[str, Path]:
    return {path.name.partition(".csv")[0]: path for path in sorted(folder.glob("*.csv*"))}


def _read(path: Path, name: str) -> np.ndarray:
    is_edges = name.startswith("edge")
    is_whole = name in ("edge_index", "train", "valid", "test")
    dtype = pl.Int32 if is_whole else pl.Float32 if name == "x" else pl.Float64
    with reading(path):
        content = unpacked(path, of="edges" if is_edges else "nodes")
        width = content[: content.find(b"\n")].count(b",") + 1
        schema = dict.fromkeys(map(str, range(width)), dtype)
        array = pl.read_csv(content, has_header=False, schema=schema).to_numpy(order="c")
    return array.T if name == "edge_index" else array
