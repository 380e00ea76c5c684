"""Reading a user's npz file. Nothing in it is ever unpickled."""

import zipfile
import zlib
from math import prod
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from hpcgnn.data.arrays import EDGES, FEATURES, LABELS, ArrayOptions, read_arrays
from hpcgnn.data.imported import Imported
from hpcgnn.data.limits import check_size
from hpcgnn.data.memory import check_memory
from hpcgnn.errors import HpcgnnError

DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError)

_LARGEST_UNPACKED_BYTES = 128 << 30


def read_npz(path: Path, options: ArrayOptions) -> Imported:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_limits(archive)
        with np.load(path) as arrays:
            return read_arrays(arrays, options)
    except OSError as error:
        raise HpcgnnError(f"Cannot read {path}: {error.strerror or error}.") from error
    except DAMAGED_ARCHIVE as error:
        raise HpcgnnError(f"{path} is not a whole npz file: {error}.") from error
    except HpcgnnError as error:
        raise HpcgnnError(f"Cannot import {path}. {error}") from error


def _check_limits(archive: zipfile.ZipFile) -> None:
    """From the arrays' headers, before any is unpacked."""
    if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED_BYTES:
        raise HpcgnnError(f"It unpacks to over {_LARGEST_UNPACKED_BYTES >> 30} GiB.")
    nodes = edges = unpacked_bytes = 0
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        if name not in (*LABELS, *FEATURES, *EDGES, "adj_data", "attr_data"):
            continue
        unpacked_bytes += member.file_size
        with archive.open(member) as stream:
            is_first_version = npy.read_magic(stream) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            rows, *rest = read(stream)[0] or (1,)
        if name in EDGES or name == "adj_data":
            check_size(edges=(edges := max([rows, *rest])))
        elif name == "attr_data":
            check_size(values=rows)
        else:
            check_size(nodes=(nodes := rows), features=prod(rest), values=rows * prod(rest))
    check_memory(nodes=nodes, edges=edges, unpacked_bytes=unpacked_bytes)
