"""Large by-products of the few runs that need them. What is missing can be trained again."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hpcgnn.data.npz import DAMAGED_ARCHIVE
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.layout import Store
from hpcgnn.store.schema import read_summary
from hpcgnn.train.result import Artifact, Summary


def artifact_path(store: Store, run_id: str, kind: Artifact) -> Path:
    return store.root / "artifacts" / f"{run_id}.{kind}.npz"


def stored_outcome(store: Store, request: RunRequest) -> Summary | None:
    """Another launch may have finished it, or a worker that was lost before it could say so."""
    run_id = request.spec.run_id
    if all(artifact_path(store, run_id, kind).exists() for kind in request.keep):
        return read_summary(store, run_id)
    return None


def write_artifact(
    store: Store, run_id: str, kind: Artifact, arrays: Mapping[str, np.ndarray]
) -> None:
    with store.writing(artifact_path(store, run_id, kind)) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_artifact(store: Store, run_id: str, kind: Artifact) -> dict[str, np.ndarray] | None:
    path = artifact_path(store, run_id, kind)
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except FileNotFoundError:
        return None
    except DAMAGED_ARCHIVE:
        store.damaged.add(path)
        return None
