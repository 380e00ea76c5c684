"""Node ids in a cache file: their UTF-8 bytes end to end, and where each begins."""

from collections.abc import Mapping

import numpy as np
import polars as pl
import pyarrow as pa


def ids_to_arrays(ids: pl.Series) -> dict[str, np.ndarray]:
    return {
        "id_bytes": np.frombuffer(ids.str.join("").item().encode(), np.uint8),
        "id_offsets": np.append(0, ids.str.len_bytes().to_numpy().cumsum(dtype=np.int64)),
    }


def ids_from_arrays(arrays: Mapping[str, np.ndarray], nodes: int) -> pl.Series:
    if "id_bytes" not in arrays:
        return pl.Series("id", np.arange(nodes, dtype=np.int64))
    buffers = (pa.py_buffer(arrays[name]) for name in ("id_offsets", "id_bytes"))
    return pl.Series("id", pa.LargeStringArray.from_buffers(nodes, *buffers))
