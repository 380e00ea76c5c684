"""npz files whose arrays can be memory-mapped, and that `numpy.load` still reads."""

import mmap
import struct
from collections.abc import Iterator, Mapping
from math import prod
from typing import BinaryIO
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

_ALIGNMENT = npy.ARRAY_ALIGN
_LOCAL_HEADER = struct.Struct("<26xHH")
"""It ends in the lengths of the name and the extra fields, which come before a member's bytes."""
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0xD935
_BYTES_A_READ = 1 << 22


def write_archive(file: BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    """Uncompressed, with each array at a multiple of 64 bytes."""
    with ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            member = ZipInfo(f"{name}.npy")
            fields = len(member.filename) + _PADDING_FIELD.size + _ZIP64_FIELD_BYTES
            padding = -(file.tell() + _LOCAL_HEADER.size + fields) % _ALIGNMENT
            member.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, array, allow_pickle=False)


class Archive(Mapping[str, np.ndarray]):
    """Its large arrays are read-only views of the file, which stay valid once that is closed."""

    def __init__(self, file: BinaryIO, *, smallest_mapped: int, verify: bool) -> None:
        """With `verify`, a mapped array is first read through for its checksum, as others are."""
        self._file, self._zip = file, ZipFile(file)
        self._smallest_mapped, self._verify = smallest_mapped, verify
        self._members = {m.filename.removesuffix(".npy"): m for m in self._zip.infolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __getitem__(self, name: str) -> np.ndarray:
        member = self._members[name]
        with self._zip.open(member) as stream:
            if member.file_size < self._smallest_mapped or (start := self._start(member)) is None:
                return npy.read_array(stream, allow_pickle=False)
            npy.read_magic(stream)
            shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
            header_bytes = stream.tell()
            if dtype.hasobject or header_bytes + prod(shape) * dtype.itemsize != member.file_size:
                raise BadZipFile(f"{name} is not a plain array of its stated size")
            while self._verify and stream.read(_BYTES_A_READ):
                pass
        page = start - start % mmap.ALLOCATIONGRANULARITY
        length = start - page + member.file_size
        pages = mmap.mmap(
            self._file.fileno(), length, access=mmap.ACCESS_READ, offset=page, trackfd=False
        )
        flat = np.frombuffer(pages, dtype, offset=start - page + header_bytes)
        return flat.reshape(shape, order="F" if is_fortran else "C")

    def _start(self, member: ZipInfo) -> int | None:
        """Where its bytes begin, if they can be mapped."""
        self._file.seek(member.header_offset)
        lengths = _LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))
        start = self._file.tell() + sum(lengths)
        return start if member.compress_type == ZIP_STORED and start % _ALIGNMENT == 0 else None
