"""Listing, fetching and importing datasets."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from zipfile import is_zipfile

import polars as pl

from hpcgnn.cluster.events import Downloading, Notice, OnEvent, ignore
from hpcgnn.data.cache import DataCache, check_name
from hpcgnn.data.imported import Imported
from hpcgnn.data.info import Dataset
from hpcgnn.data.npz import read_npz
from hpcgnn.data.pyg import PygData, read_pyg
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.read import read_tables
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path

TableSource = Path | str | pl.DataFrame


def list_datasets() -> dict[Dataset, bool]:
    """Each built-in and imported dataset, and whether it is in the cache."""
    data = DataCache.default()
    return {dataset: data.holds(dataset) for dataset in data.datasets()}


def fetch_datasets(names: Iterable[str], *, on_event: OnEvent = ignore) -> list[Dataset]:
    """Download what the cache lacks, and check what it has."""
    data = DataCache.default()
    datasets = [data.find(name) for name in names]
    fetch_described(data, datasets, on_event)
    return datasets


def fetch_described(data: DataCache, datasets: Iterable[Dataset], on_event: OnEvent) -> None:
    """By content, whatever the names have come to mean."""
    for dataset in datasets:
        data.fetch(dataset, lambda *progress: on_event(Downloading(*progress)))


def import_dataset(
    name: str,
    file: TableSource | PygData,
    *,
    edges: TableSource | None = None,
    id: str | None = None,
    label: str | None = None,
    split: str | None = None,
    source: str | None = None,
    target: str | None = None,
    ignore: Sequence[str] = (),
    category: Sequence[str] = (),
    unlabelled: Sequence[str] = (),
    decimal: str | None = None,
    directed: bool = False,
    on_event: OnEvent = ignore,
) -> Dataset:
    """Bring in a node table with its `edges`, an npz file or a PyG `Data`.

    The options are those of `hpcgnn data import`, and each line that it prints is a `Notice`.
    Results for earlier data of this name stay apart from new ones.
    """
    check_name(name)
    options = TableOptions(
        id=id,
        label=label,
        split=split,
        source=source,
        target=target,
        ignore=_several(ignore),
        category=_several(category),
        unlabelled=_several(unlabelled),
        decimal=decimal,
    )
    graph, notes, ids = _read(file, edges, options, directed)
    data, earlier = DataCache.default(), None
    with suppress(HpcgnnError):
        earlier = data.find(name)
    dataset = data.add(name, graph, ids)
    if earlier and earlier.origin == "built-in":
        notes.append(f"The name {name} now means this graph, and not the built-in one.")
    elif earlier and earlier.fingerprint != dataset.fingerprint:
        notes.append(f"This replaces other data called {name}, whose results stay apart.")
        if (pin := data.pin_path(earlier)).exists():
            notes.append(f"Launches planned on that data read {pin}. Delete it once they are over.")
    for note in notes:
        on_event(Notice(note))
    return dataset


def _read(
    file: TableSource | PygData, edges: TableSource | None, options: TableOptions, directed: bool
) -> Imported:
    if not isinstance(file, TableSource):
        if not isinstance(file, PygData):
            raise _unreadable(file)
        _refuse_table_options("a PyG Data", edges, options)
        return read_pyg(file, directed=directed)
    nodes = _table_source(file)
    if isinstance(nodes, Path) and (
        nodes.suffix.lower() == ".npz" or (not nodes.suffix and is_zipfile(nodes))
    ):
        _refuse_table_options("an npz file", edges, options)
        return read_npz(nodes, directed=directed)
    if edges is None:
        raise HpcgnnError(
            "A node table needs --edges to name the table of its edges. "
            "Only an npz file holds a whole graph, and pickles are never read."
        )
    return read_tables(nodes, _table_source(edges), options, directed=directed)


def _table_source(source: TableSource) -> Path | pl.DataFrame:
    if not isinstance(source, TableSource):
        raise _unreadable(source)
    return source if isinstance(source, pl.DataFrame) else user_path(source)


def _unreadable(source: object) -> HpcgnnError:
    kind = f"{type(source).__module__}.{type(source).__name__}"
    return HpcgnnError(f"Cannot import a {kind}. Give a path, a polars frame or a PyG Data.")


def _refuse_table_options(what: str, edges: TableSource | None, options: TableOptions) -> None:
    given = [] if edges is None else ["edges"]
    given += [name for name, value in asdict(options).items() if value]
    if given:
        raise HpcgnnError(f"--{given[0]} applies to tables, and not to {what}.")


def _several(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
