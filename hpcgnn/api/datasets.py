"""Listing, fetching and importing datasets."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import is_zipfile

from hpcgnn.cluster.events import Downloading, Notice, OnEvent, ignore
from hpcgnn.data.arrays import ArrayOptions
from hpcgnn.data.cache import DataCache, check_name
from hpcgnn.data.imported import Imported
from hpcgnn.data.info import Dataset
from hpcgnn.data.npz import read_npz
from hpcgnn.data.ogb import read_ogb
from hpcgnn.data.pyg import PygData, read_pyg
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.read import read_tables
from hpcgnn.data.tables.sources import GraphSource, Sources, TableSource
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path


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
    file: GraphSource | PygData | None = None,
    *,
    edges: TableSource | None = None,
    labels: TableSource | None = None,
    id: str | None = None,
    label: str | None = None,
    split: str | None = None,
    time: str | None = None,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
    edge_type: str | None = None,
    ignore: Sequence[str] = (),
    category: Sequence[str] = (),
    text: Sequence[str] = (),
    number: Sequence[str] = (),
    unlabelled: Sequence[str] = (),
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    no_header: bool = False,
    adjacency_list: bool = False,
    directed: bool | None = None,
    on_event: OnEvent = ignore,
) -> Dataset:
    """Bring in a node table with its `edges`, a whole graph's file, or a networkx or PyG graph.

    The options are those of `hpcgnn data import`, and each line that it prints is a `Notice`.
    Results for earlier data of this name stay apart from new ones.
    """
    check_name(name)
    options = TableOptions(
        id=id,
        label=label,
        split=split,
        time=time,
        source=source,
        target=target,
        weight=weight,
        edge_type=edge_type,
        ignore=_several(ignore),
        category=_several(category),
        text=_several(text),
        number=_several(number),
        unlabelled=_several(unlabelled),
        decimal=decimal,
        date_format=date_format,
        encoding=encoding,
        no_header=no_header,
        adjacency_list=adjacency_list,
        directed=directed,
    )
    graph, notes, ids, encoder = _read(file, edges, labels, options)
    data, earlier = DataCache.default(), None
    with suppress(HpcgnnError):
        earlier = data.find(name)
    dataset = data.add(name, graph, ids, encoder)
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
    file: GraphSource | PygData | None,
    edges: TableSource | None,
    labels: TableSource | None,
    options: TableOptions,
) -> Imported:
    def for_arrays(what: str) -> ArrayOptions:
        tables = {"edges": edges, "labels": labels}
        given = [name for name, table in tables.items() if table is not None] + options.given()
        if misplaced := [name for name in given if name not in ArrayOptions._fields]:
            option = misplaced[0].replace("_", "-")
            raise HpcgnnError(f"--{option} applies to tables, and not to {what}.")
        return ArrayOptions(*(getattr(options, name) for name in ArrayOptions._fields))

    if isinstance(file, PygData):
        return read_pyg(file, for_arrays("a PyG Data"))
    if isinstance(file, Path | str):
        path = user_path(file)
        if path.is_dir():
            return read_ogb(path, for_arrays("a folder"))
        if path.suffix.lower() == ".npz" or (
            not path.suffix and edges is None and is_zipfile(path)
        ):
            return read_npz(path, for_arrays("an npz file"))
    return read_tables(Sources.of(file, edges, labels), options)


def _several(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
