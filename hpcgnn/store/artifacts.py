"""Large by-products of the few runs that need them. What is missing can be trained again."""

from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hpcgnn.data.npz import DAMAGED_ARCHIVE
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.layout import Store
from hpcgnn.store.schema import read_summary
from hpcgnn.train.result import Artifact, Summary


def artifact_path(store: Store, run_id: str, kind: Artifact) -> Path:
    """Where it is written. A small one may later move into an archive."""
    return store.root / "artifacts" / f"{run_id}.{kind}.npz"


def has_artifact(store: Store, run_id: str, kind: Artifact) -> bool:
    """Whole or not."""
    return store.has_file("artifacts", artifact_path(store, run_id, kind).name)


def stored_outcome(store: Store, request: RunRequest) -> Summary | None:
    """Another launch may have finished it, or a worker that was lost before it could say so."""
    run_id = request.spec.run_id
    if summary := read_summary(store, run_id):
        return summary if all(has_artifact(store, run_id, kind) for kind in request.keep) else None
    return None


def write_artifact(
    store: Store, run_id: str, kind: Artifact, arrays: Mapping[str, np.ndarray]
) -> None:
    with store.writing(artifact_path(store, run_id, kind)) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_artifact(store: Store, run_id: str, kind: Artifact) -> dict[str, np.ndarray] | None:
    path = artifact_path(store, run_id, kind)
    # A large one is not read into memory twice. A checkpoint is never archived.
    with suppress(FileNotFoundError), path.open("rb") as file:
        return _arrays(store, path, file)
    archived = () if kind == "state" else store.read_files("artifacts", {path.name})
    return next((_arrays(store, found, BytesIO(content)) for found, content in archived), None)


def _arrays(store: Store, path: Path, file: BinaryIO) -> dict[str, np.ndarray] | None:
    try:
        with np.load(file) as arrays:
            return dict(arrays)
    except DAMAGED_ARCHIVE:
        store.damaged.add(path)
        return None
