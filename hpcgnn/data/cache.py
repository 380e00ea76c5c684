"""The folder of ready datasets: one npz file each, written atomically and read without pickle."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from platformdirs import user_data_path

from hpcgnn.claims import Claims
from hpcgnn.data.archive import Archive, write_archive
from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.download import OnProgress, download
from hpcgnn.data.generate import GENERATED, Recipe, generate, is_generated
from hpcgnn.data.graph import Graph
from hpcgnn.data.info import Dataset, Origin
from hpcgnn.data.npz import DAMAGED_ARCHIVE
from hpcgnn.data.upstream import READERS
from hpcgnn.errors import CannotWrite, HpcgnnError, unknown_name
from hpcgnn.files import atomic_write, user_path
from hpcgnn.steps import STEPS

if TYPE_CHECKING:
    import polars as pl

    from hpcgnn.data.encoder import GraphEncoder

FORMAT_VERSION = 2
"""Format 2 aligns its arrays, so that they can be mapped. Those of format 1 are read whole."""

_LONGEST_NAME = 100
_LARGE_ARRAY_BYTES, _PAGE_BYTES = 64 << 20, 4096
_SECONDS_BETWEEN_LOOKS = 0.2


class DamagedDataset(HpcgnnError):
    pass


@dataclass(frozen=True)
class DataCache:
    root: Path

    @classmethod
    def default(cls) -> Self:
        """`HPCGNN_DATA`, or the user's data folder: imports must outlive a cache clean-up."""
        root = Path(os.environ.get("HPCGNN_DATA") or user_data_path("hpcgnn"))
        return cls(user_path(root))

    def find(self, name: str) -> Dataset:
        """Describe a dataset without downloading it. An import hides a built-in of its name."""
        if is_generated(name):
            return self._generated(name)
        if (path := self._path("imported", name)).exists():
            return _read_description(path)
        if name in CATALOGUE:
            return CATALOGUE[name].dataset
        raise unknown_name("dataset", name, [GENERATED, *(known.name for known in self.datasets())])

    def datasets(self) -> list[Dataset]:
        """The built-in and imported datasets."""
        imported = map(_read_description, sorted((self.root / "imported").glob("*.npz")))
        built_in = (source.dataset for source in CATALOGUE.values())
        return list({dataset.name: dataset for dataset in (*built_in, *imported)}.values())

    def holds(self, dataset: Dataset) -> bool:
        return any(path.exists() for path in self._copies(dataset))

    def pin(self, dataset: Dataset) -> None:
        """Keep an import's content readable after another import has taken its name."""
        pin = self.pin_path(dataset)
        if dataset.origin != "imported" or pin.exists():
            return
        named = self._path(dataset.origin, dataset.name)
        # Others' caches may be read-only. A launch on one still notices when the data changes.
        with suppress(OSError, CannotWrite):
            pin.parent.mkdir(exist_ok=True)
            with suppress(OSError):
                pin.hardlink_to(named)
            if not pin.exists():
                with named.open("rb") as file, atomic_write(pin, scratch=self.root / "tmp") as copy:
                    shutil.copyfileobj(file, copy)
            if _read_description(pin).fingerprint != dataset.fingerprint:
                pin.unlink()

    def pin_path(self, dataset: Dataset) -> Path:
        named = self._path(dataset.origin, dataset.name)
        return self.root / "pinned" / f"{named.stem}-{dataset.fingerprint}.npz"

    def fetch(self, dataset: Dataset, on_progress: OnProgress | None = None) -> None:
        """Make sure that `load` will work, downloading a missing or damaged built-in.

        Of several processes that start at once, one downloads and the others wait for it.
        """
        if dataset.origin != "built-in":
            self.load(dataset)
        elif not self._is_whole(dataset):
            with closing(Claims(self.root)) as claims:
                while not claims.take(dataset.name):
                    time.sleep(_SECONDS_BETWEEN_LOOKS)
                if not self._is_whole(dataset):
                    source = CATALOGUE[dataset.name]
                    graph = READERS[source.format](download(source, on_progress))
                    names = tuple(source.class_names) or graph.class_names
                    self._write(dataset, replace(graph, class_names=names))

    def load(self, dataset: Dataset) -> Graph:
        """The graph, checked for damage. Its large arrays are memory-mapped."""
        with self._arrays(dataset) as arrays:
            return Graph.from_arrays(arrays)

    def map(self, dataset: Dataset) -> Graph:
        """The graph with nothing read yet, and so unchecked, for a worker that needs part of it."""
        with self._arrays(dataset, is_lazy=True) as arrays:
            return Graph.from_arrays(arrays)

    def owners(self, dataset: Dataset, workers: int) -> np.ndarray:
        """Each node's worker. The graph is partitioned once for each number of workers."""
        from hpcgnn.data.partitioning import assign_owners

        path = self.root / "partitions" / f"{dataset.fingerprint}-{workers}.npz"
        with suppress(DamagedDataset), _opened(path) as arrays:
            return arrays["owners"]
        owners = assign_owners(self.map(dataset).adjacency, workers)
        with suppress(CannotWrite), atomic_write(path, scratch=self.root / "tmp") as file:
            write_archive(file, {"owners": owners})
        return owners

    def labels(self, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """The labels and the given splits, without reading the features or the edges."""
        with self._arrays(dataset) as arrays:
            return arrays["labels"], arrays["given_splits"]

    def node_ids(self, dataset: Dataset) -> pl.Series:
        """The user's own ids in node order, or the node numbers of a dataset without any."""
        from hpcgnn.data.ids import ids_from_arrays

        with self._arrays(dataset) as arrays:
            return ids_from_arrays(arrays, dataset.size.nodes)

    def encoder(self, dataset: Dataset) -> GraphEncoder | None:
        """What its import fitted, if it was imported from tables by a release that keeps that."""
        from hpcgnn.data.encoder import GraphEncoder

        with self._arrays(dataset) as arrays:
            return GraphEncoder.from_arrays(arrays) if "encoder" in arrays else None

    def add(
        self,
        name: str,
        graph: Graph,
        ids: pl.Series | None = None,
        encoder: GraphEncoder | None = None,
    ) -> Dataset:
        """Import `graph`, in place of any earlier import of that name."""
        check_name(name)
        extras = {} if encoder is None else encoder.to_arrays()
        if ids is not None:
            from hpcgnn.data.ids import ids_to_arrays

            extras |= ids_to_arrays(ids)
        return self._add("imported", name, graph, **extras)

    def _add(self, origin: Origin, name: str, graph: Graph, **extras: np.ndarray) -> Dataset:
        dataset = Dataset(
            name=name, origin=origin, fingerprint=graph.fingerprint(), size=graph.size
        )
        self._write(dataset, graph, **extras)
        return dataset

    @contextmanager
    def _arrays(self, dataset: Dataset, *, is_lazy: bool = False) -> Iterator[Archive]:
        copies = self._copies(dataset)
        for path in [path for path in copies if path.exists()] or copies:
            with _opened(path, is_lazy=is_lazy) as arrays:
                if _description(arrays).fingerprint == dataset.fingerprint:
                    yield arrays
                    return
        raise DamagedDataset(f"{dataset.name} has changed since this work was planned.")

    def _copies(self, dataset: Dataset) -> list[Path]:
        return [self._path(dataset.origin, dataset.name), self.pin_path(dataset)]

    def _generated(self, name: str) -> Dataset:
        with suppress(DamagedDataset):
            return _read_description(self._path("generated", name))
        return self._add("generated", name, generate(Recipe.from_name(name)))

    def _is_whole(self, dataset: Dataset) -> bool:
        with suppress(DamagedDataset):
            self.load(dataset)
            return True
        return False

    def _path(self, origin: Origin, name: str) -> Path:
        # A name can hold any text, so the file keeps a safe part of it and a hash of the whole.
        readable = "".join(c if c.isascii() and c.isalnum() else "-" for c in name)[:40]
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        return self.root / origin / f"{readable}-{digest}.npz"

    def _write(self, dataset: Dataset, graph: Graph, **extras: np.ndarray) -> None:
        STEPS.info("writing %s to the cache", dataset.name)
        description = json.dumps({"format_version": FORMAT_VERSION} | asdict(dataset))
        arrays = graph.to_arrays() | extras | {"description": np.array(description)}
        path = self._path(dataset.origin, dataset.name)
        with atomic_write(path, scratch=self.root / "tmp") as file:
            write_archive(file, arrays)


def check_name(name: str) -> None:
    if is_generated(name):
        raise HpcgnnError(f"The name {name!r} is kept for generated graphs.")
    is_plain = name.isprintable() and name == name.strip() and "," not in name
    if not (is_plain and 0 < len(name) <= _LONGEST_NAME):
        raise HpcgnnError(
            f"A dataset's name has 1 to {_LONGEST_NAME} printable characters, no comma and "
            f"no space at either end, unlike {name!r}."
        )


@contextmanager
def _opened(path: Path, *, is_lazy: bool = False) -> Iterator[Archive]:
    smallest = _PAGE_BYTES if is_lazy else _LARGE_ARRAY_BYTES
    try:
        with path.open("rb") as file:
            yield Archive(file, smallest_mapped=smallest, verify=not is_lazy)
    except (OSError, KeyError, *DAMAGED_ARCHIVE) as error:
        raise DamagedDataset(
            f"{path} is missing or damaged. Remove it, then fetch or import the dataset again."
        ) from error


def _read_description(path: Path) -> Dataset:
    with _opened(path) as arrays:
        return _description(arrays)


def _description(arrays: Mapping[str, np.ndarray]) -> Dataset:
    description = json.loads(arrays["description"].item())
    if description.pop("format_version") > FORMAT_VERSION:
        raise HpcgnnError(f"{description['name']} was cached by a newer hpcgnn. Upgrade this one.")
    return Dataset.from_json(description)
