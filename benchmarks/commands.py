"""Whole commands, as a user waits for them, and the same steps in Python."""

import json
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.importing import with_text
from benchmarks.markdown import header, row
from benchmarks.timing import in_new_process
from benchmarks.usage import usage_of
from hpcgnn import api

_SIZES = (3_000, 100_000)
_NARROW = {"hidden": [64, 64], "head": "none", "epochs": 10, "lr": 0.01}
_RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "`gcn`": ("gcn", {}),
    "`gcn` for average precision": ("gcn", {"objective": "average_precision"}),
    "`gcn` with `method=robust`": ("gcn", {"method": "robust"}),
    "`appnp`": ("appnp", {}),
    "`trees`": ("trees", {}),
}


class Step(NamedTuple):
    name: str
    command: list[str]
    call: Callable[[], object]


def commands(threads: int) -> None:
    """Generated tables with text and weighted edges, and ten epochs of narrow models."""
    columns = {
        f"{nodes:,} nodes, {'Python' if in_python else 'CLI'}": (nodes, threads, in_python)
        for nodes in _SIZES
        for in_python in (False, True)
    }
    timed = [in_new_process(_time_steps, *arguments) for arguments in columns.values()]
    header("Seconds", *columns)
    for step, *seconds in zip(_steps(threads), *timed, strict=True):
        row(step.name, *seconds)
    with tempfile.TemporaryDirectory() as folder:
        dry_run = usage_of("launch", "--grid=full", "--dry-run", folder=Path(folder)).seconds
    helping = usage_of("--help").seconds
    print(f"\n`--help` takes {helping:.2f} s, and `--dry-run` of `full` {dry_run:.1f} s.")


def _time_steps(nodes: int, threads: int, in_python: bool) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["HPCGNN_DATA"] = f"{folder}/data"
        with_text(Path(folder), nodes)
        steps = _steps(threads)
        return [
            _seconds(step.call) if in_python else usage_of(*step.command).seconds for step in steps
        ]


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _steps(threads: int) -> list[Step]:
    def options(settings: dict[str, Any]) -> list[str]:
        return [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]

    def train(name: str, model: str, changes: dict[str, Any]) -> Step:
        settings, out = _NARROW | changes | {"threads": threads}, f"runs/{name}"
        command = ["train", "--dataset=mine", f"--model={model}", f"--out={out}"]
        call = partial(api.train, "mine", model, settings=settings, out=out)
        return Step(f"`train` {name}", [*command, *options(settings)], call)

    plan = partial(api.plan, "paper", datasets=["mine"], models=["gcn"], seeds=[1, 2])
    grid = ["--grid=paper", "--datasets=mine", "--models=gcn", "--seeds=1,2"]
    launch = ["launch", *grid, *options(_NARROW)], lambda: api.launch(plan(settings=_NARROW))
    predict = ["predict", "--dataset=mine", "--to=p.csv"], partial(api.predict, "mine", to="p.csv")
    return [
        Step("`doctor`", ["doctor"], lambda: list(api.doctor())),
        Step(
            "`data import`",
            ["data", "import", "mine", "nodes.csv", "--edges=edges.csv"],
            partial(api.import_dataset, "mine", "nodes.csv", edges="edges.csv"),
        ),
        *(train(name, *run) for name, run in _RUNS.items()),
        Step("`launch` of two runs", *launch),
        Step("`launch` with nothing to do", *launch),
        Step("`predict`, training again", *predict),
        Step("`predict`, from the store", *predict),
        Step(
            "`export-model`",
            ["export-model", "--dataset=mine", "--to=mine.model"],
            partial(api.export_model, "mine", to="mine.model"),
        ),
        Step(
            "`apply`",
            ["apply", "mine.model", "nodes.csv", "--edges=edges.csv", "--to=new.csv"],
            partial(api.apply, "mine.model", "nodes.csv", edges="edges.csv", to="new.csv"),
        ),
        Step("`status`", ["status"], api.status),
        Step("`report`", ["report"], api.report),
    ]
