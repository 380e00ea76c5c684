"""Arrays under the names that a user gave them, and which of them have been used."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import scipy.sparse as sp

from hpcgnn.errors import HpcgnnError


class NamedArrays:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self.unused = list(arrays)

    def find(self, *names: str) -> str | None:
        """The first of `names` that is there and still unused."""
        return next((name for name in names if name in self.unused), None)

    def peek(self, name: str) -> np.ndarray | None:
        """None for a pickle, which stays unread."""
        with suppress(ValueError):
            return np.asarray(self._arrays[name])
        return None

    def take(self, *names: str, kinds: str = "biuf") -> np.ndarray:
        if (name := self.find(*names)) is None:
            held = ", ".join(self._arrays) or "nothing"
            raise HpcgnnError(f"It has no array called {' or '.join(names[:2])}; it holds {held}.")
        if (array := self.peek(name)) is None:
            raise HpcgnnError(f"{name} is not a plain array, and pickles are never read.")
        if array.dtype.kind not in kinds:
            raise HpcgnnError(f"{name} cannot be of type {array.dtype}.")
        self.unused.remove(name)
        return array

    def take_vector(self, name: str, length: int, of: str, *, kinds: str = "biuf") -> np.ndarray:
        array = self.take(name, kinds=kinds)
        if array.shape not in ((length,), (length, 1)):
            raise HpcgnnError(f"{name} has shape {array.shape}, but there are {length:,} {of}.")
        return array.reshape(-1)

    def take_csr(self, prefix: str) -> sp.csr_array:
        data, indices, offsets, shape = (
            self.take(f"{prefix}_{part}", kinds="biuf" if part == "data" else "iu")
            for part in ("data", "indices", "indptr", "shape")
        )
        try:
            matrix = sp.csr_array((float32(data), indices, offsets), shape=tuple(shape))
            matrix.check_format(full_check=True)
        except (ValueError, TypeError) as error:
            raise HpcgnnError(f"The {prefix}_* arrays are not a CSR matrix: {error}.") from error
        return matrix

    def take_names(self, name: str, values: np.ndarray) -> list[str]:
        """The names of these numbers, if there are any in plain text, or else the numbers."""
        with suppress(HpcgnnError, IndexError):
            names = self.take(name, kinds="U")[values]
            if names.ndim == 1 and len(set(names)) == len(values):
                return names.tolist()
        return [str(value) for value in values]


def float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)
