"""Listing, fetching and importing datasets."""

from collections.abc import Iterable
from pathlib import Path

from hpcgnn.data.cache import DataCache
from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.info import Dataset
from hpcgnn.data.npz import read_npz
from hpcgnn.files import user_path
from hpcgnn.sweep.events import Downloading, Notice, OnEvent, ignore


def list_datasets() -> dict[Dataset, bool]:
    """Each built-in and imported dataset, and whether it is in the cache."""
    data = DataCache.default()
    return {dataset: data.holds(dataset) for dataset in data.datasets()}


def fetch_datasets(names: Iterable[str], *, on_event: OnEvent = ignore) -> list[Dataset]:
    """Download what the cache lacks, and check what it has."""
    data = DataCache.default()
    datasets = [data.find(name) for name in names]
    for dataset in datasets:
        data.fetch(dataset, lambda *progress: on_event(Downloading(*progress)))
    return datasets


def import_dataset(name: str, file: Path | str, *, on_event: OnEvent = ignore) -> Dataset:
    """Bring in an npz file. Results for earlier data of this name stay apart from new ones."""
    graph, notes = read_npz(user_path(file))
    dataset = DataCache.default().add(name, graph)
    if name in CATALOGUE:
        notes.append(f"The name {name} now means this graph, and not the built-in one.")
    for note in notes:
        on_event(Notice(note))
    return dataset
