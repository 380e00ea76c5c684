"""A finished run as one Parquet row. A column may be added, but never changed or removed."""

import json
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hpcgnn import __version__
from hpcgnn.plan.spec import ENSEMBLE, RunSpec
from hpcgnn.registry import settings_in_use
from hpcgnn.store.layout import FORMAT_VERSION, Store
from hpcgnn.store.run_files import UNREADABLE, read_each, read_table
from hpcgnn.task.evaluation import Evaluation
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.result import Result, Summary

_MOST_NODES_IN_A_ROW = 1_000_000
_CURVE = pa.list_(pa.float32())

_SETTING_COLUMNS = {
    "hidden": pa.list_(pa.int64()),
    "head": pa.string(),
    "head_hidden": pa.int64(),
    "epochs": pa.int64(),
    "patience": pa.int64(),
    "lr": pa.float64(),
    "weight_decay": pa.float64(),
    "dropout": pa.float64(),
    "norm": pa.string(),
    "residual": pa.bool_(),
    "feature_noise": pa.float64(),
    "label_noise": pa.float64(),
    "split": pa.string(),
    "precision": pa.string(),
    "workers": pa.int64(),
    "threads": pa.int64(),
}

SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "config_id": pa.string(),
        "dataset": pa.string(),
        "model": pa.string(),
        "seed": pa.int64(),
        **_SETTING_COLUMNS,
        "settings_json": pa.string(),
        "objective": pa.string(),
        "train_accuracy": pa.float64(),
        **{
            f"{part}_{name}": pa.float64()
            for part in ("val", "test")
            for name in ("score", "baseline", *METRICS)
        },
        "last_test_accuracy": pa.float64(),
        "best_epoch": pa.int64(),
        "epochs_run": pa.int64(),
        "train_seconds": pa.float64(),
        "parameters": pa.int64(),
        "train_loss": _CURVE,
        "val_loss": _CURVE,
        "test_loss": _CURVE,
        "train_accuracy_curve": _CURVE,
        **{f"val_{name}_curve": _CURVE for name in METRICS},
        "test_accuracy_curve": _CURVE,
        "predictions": pa.list_(pa.int16()),
        "test_diagnostics": pa.string(),
        "format_version": pa.int64(),
        "dataset_fingerprint": pa.string(),
        "dataset_origin": pa.string(),
        "device": pa.string(),
        "precision_used": pa.string(),
        "host": pa.string(),
        "versions_json": pa.string(),
        "finished_at": pa.timestamp("us", tz="UTC"),
    }
)

_ROW = pa.struct(SCHEMA)
_LONG_COLUMNS = {
    **{f"{field.name}.list.element": "zstd" for field in SCHEMA if pa.types.is_list(field.type)},
    **{name: "zstd" for name in SCHEMA.names if name.endswith("_json")},
}


def write_run(store: Store, spec: RunSpec, result: Result) -> None:
    """The first write of a run wins."""
    settings = settings_in_use(spec.model, spec.settings) | {"threads": result.threads}
    curves = {
        name if name.endswith("_loss") else f"{name}_curve": points
        for name, points in result.curves.items()
    }
    row = {
        "run_id": spec.run_id,
        "config_id": spec.config_id,
        "dataset": spec.dataset.name,
        "dataset_fingerprint": spec.dataset.fingerprint,
        "dataset_origin": spec.dataset.origin,
        "model": spec.model,
        "seed": spec.seed,
        **settings,
        "settings_json": json.dumps(settings),
        **_score_columns(result, spec.dataset.origin),
        "last_test_accuracy": result.last_test_accuracy,
        "best_epoch": result.best_epoch,
        "epochs_run": result.epochs_run,
        "train_seconds": result.train_seconds,
        "parameters": result.parameters,
        **curves,
        "device": result.device,
        "precision_used": result.precision,
    }
    _write(store, row)


def read_summary(store: Store, run_id: str) -> Summary | None:
    """None unless the run is in the store, whole, and with today's columns."""

    def read(paths: list[Path]) -> Summary | None:
        for path in paths:
            with suppress(*UNREADABLE, TypeError, ValueError):
                table = read_table(path, ["run_id", *Summary._fields])
                row = table.slice(table["run_id"].to_pylist().index(run_id), 1)
                return Summary(**row.drop_columns("run_id").to_pylist()[0])
        return None

    return next(filter(None, read_each(store, {run_id}, read)), None)


def write_ensemble(
    store: Store, run_id: str, members: Sequence[Mapping[str, Any]], evaluation: Evaluation
) -> None:
    """Its row has what its members' rows agree on, and their summed time and size."""
    inherited = ["dataset_fingerprint", "dataset_origin", "seed", "device", "precision_used"]
    row = {
        name: members[0][name]
        for name in (*inherited, *_SETTING_COLUMNS)
        if all(member[name] == members[0][name] for member in members)
    }
    row |= {
        "run_id": run_id,
        "dataset": members[0]["dataset"],
        "model": ENSEMBLE,
        "settings_json": json.dumps({"members": [member["run_id"] for member in members]}),
        **_score_columns(evaluation, members[0]["dataset_origin"]),
        "epochs_run": 0,
        "train_loss": [],
        **{
            name: sum(member[name] for member in members)
            for name in ("train_seconds", "parameters")
        },
    }
    _write(store, row)


def _score_columns(evaluation: Evaluation, origin: str) -> dict[str, Any]:
    diagnose = evaluation.diagnose
    parts = {"train": evaluation.train, "val": evaluation.val, "test": evaluation.test}
    return {
        **{f"{part}_{name}": parts[part][name] for part in parts for name in parts[part]},
        **{f"{part}_score": parts[part][evaluation.objective] for part in parts},
        "objective": evaluation.objective,
        "val_baseline": evaluation.val_baseline,
        "test_baseline": evaluation.test_baseline,
        "predictions": evaluation.predictions.astype(np.int16),
        "test_diagnostics": json.dumps(diagnose(origin == "imported")) if diagnose else None,
    }


def _write(store: Store, row: dict[str, Any]) -> None:
    row = row | {
        "format_version": FORMAT_VERSION,
        "host": platform.node(),
        "versions_json": _versions(),
        "finished_at": datetime.now(UTC),
    }
    if read_summary(store, row["run_id"]) is None:
        if len(row["predictions"]) > _MOST_NODES_IN_A_ROW:
            with store.writing(store.root / "predictions" / f"{row['run_id']}.parquet") as file:
                write_table(pa.table({"prediction": row.pop("predictions")}), file)
        with store.writing(store.run_path(row["run_id"]), replace=False) as file:
            write_table(table_of([row]), file)


def table_of(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(rows, _ROW))


def write_table(table: pa.Table, file: BinaryIO) -> None:
    # In a file of one row, statistics and dictionaries would be most of the bytes, and compressing
    # single values only takes time.
    pq.write_table(
        table,
        file,
        compression="zstd" if table.num_rows > 1 else _LONG_COLUMNS,
        write_statistics=False,
        use_dictionary=False,
        store_schema=False,
    )


@cache
def _versions() -> str:
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy")}
    return json.dumps({"hpcgnn": __version__, "python": platform.python_version()} | libraries)
