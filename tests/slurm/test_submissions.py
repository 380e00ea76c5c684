"""A job trains what was submitted. No Slurm runs here: sbatch is a stand-in."""

import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.api.slurm import plan_of_job
from hpcgnn.api.training import run_launch
from hpcgnn.cluster.events import Ended, ignore
from hpcgnn.data.generate import Recipe, generate
from hpcgnn.plan.grid import shipped_grids
from tests.slurm.conftest import science
from tests.support import BRIEF, TINY, launch_here, stored_runs

GRID = """
datasets = ["shop"]
models = ["gcn", "frozen.layers:Conv"]
[[experiments]]
name = "plain"
[[experiments]]
name = "search"
search = { trials = 1, space.dropout = [0.1] }
"""
LAYER = """
from torch_geometric.nn import GraphConv

class Conv(GraphConv):
    def forward(self, x, edge_index):
        from .late import GAIN
        return GAIN * super().forward(x, edge_index)
"""


@pytest.fixture(autouse=True)
def sbatch(monkeypatch):
    """The names under which plans were submitted."""
    names = []

    def submit(command):
        names.append(command[-1].removeprefix("--submission="))
        return "7", None

    monkeypatch.setattr("hpcgnn.cluster.slurm.submit", submit)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield names
    forget_the_layer()


def forget_the_layer():
    """As a new process would not know it."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "frozen"]:
        del sys.modules[name]


def write_layer(gain, init=""):
    Path("frozen").mkdir(exist_ok=True)
    Path("frozen/layers.py").write_text(LAYER)
    Path("frozen/late.py").write_text(f"GAIN = {gain}")
    if init is not None:
        Path("frozen/__init__.py").write_text(init)
    forget_the_layer()


def other_graph():
    return generate(Recipe(nodes=90, features=20, classes=2))


def start(name=None):
    plan_now = partial(api.plan, "grid.toml")
    return plan_of_job(name, plan_now, out=Path("results"), retry_failed=False, arguments=[])


@pytest.mark.slow
@pytest.mark.parametrize("change", ["edited", "deleted"])
def test_the_grid_the_layer_and_the_data_may_change_while_a_job_waits(
    change, sbatch, data, small_graph
):
    data.add("shop", small_graph)
    write_layer(2, init="" if change == "edited" else None)
    launch_here(GRID, settings=BRIEF, out="expected")
    shutil.rmtree(data.root / "pinned")
    api.submit(api.plan("grid.toml", settings=BRIEF), api.Allocation())

    if change == "edited":
        Path("grid.toml").write_text(GRID.replace("gcn", "sage"))
        write_layer(30, init="raise RuntimeError")
        data.add("shop", other_graph())
    else:
        Path("grid.toml").unlink()
        shutil.rmtree("frozen")
        shutil.rmtree(data.root / "imported")
    forget_the_layer()
    planned = start(*sbatch)
    forget_the_layer()
    assert run_launch(planned, ignore, None).is_complete
    assert science("results").equals(science("expected"))


@pytest.mark.parametrize("grid", shipped_grids())
def test_each_shipped_grid_is_read_back_as_it_was_submitted(grid, sbatch):
    planned = api.plan(grid, datasets=[TINY], seeds=range(2), settings={"hidden": (8, 8)})
    api.submit(planned, api.Allocation())
    ours, theirs = (launch.sweep.plan.to_json() for launch in (planned, start(*sbatch)))
    assert ours | {"launched": None} == theirs | {"launched": None}


def test_a_job_refuses_to_train_other_runs_after_an_upgrade(sbatch, monkeypatch):
    api.submit(api.plan("paper", datasets=[TINY]), api.Allocation())
    monkeypatch.setattr("hpcgnn.plan.spec.TRAINING_VERSION", 99)
    with pytest.raises(api.HpcgnnError, match="other runs than were submitted"):
        start(*sbatch)
    with pytest.raises(api.HpcgnnError, match="cannot read what was submitted"):
        start("absent")


def test_after_a_bare_sbatch_the_first_start_fixes_the_plan(monkeypatch):
    def seed_of_job(seed_in_grid, job, time, **more):
        grid = f'datasets = ["{TINY}"]\nmodels = ["gcn"]\nseeds = [{seed_in_grid}]'
        Path("grid.toml").write_text(grid)
        with monkeypatch.context() as patch:
            for name, value in {"SLURM_JOB_ID": job, "HPCGNN_SUBMIT_TIME": time, **more}.items():
                patch.setenv(name, value)
            (run,) = start().sweep.runs.values()
        return run.seed

    array = {"SLURM_ARRAY_JOB_ID": "5"}
    assert seed_of_job(1, "6", "noon", **array) == 1
    assert seed_of_job(2, "5", "noon", **array) == 1, "another task of the array"
    assert seed_of_job(3, "6", "dusk", SLURM_RESTART_COUNT="1", **array) == 1, "a requeue"
    assert seed_of_job(4, "8", "noon") == 4, "another job"
    assert seed_of_job(5, "6", "dawn", **array) == 5, "the same id on a rebuilt cluster"


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_an_import_during_a_launch_does_not_reach_it(
    has_hard_links, data, small_graph, monkeypatch
):
    def refuse(*_):
        raise PermissionError

    def import_again(event):
        if isinstance(event, Ended):
            data.add("shop", other_graph())

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    monkeypatch.setattr("hpcgnn.execute._load_once", type(data).load)  # as each new worker does
    first = data.add("shop", small_graph)
    grid = 'datasets = ["shop"]\nmodels = ["gcn"]\nseeds = [0, 1]'
    assert launch_here(grid, on_event=import_again, settings=BRIEF).is_complete
    assert stored_runs()["dataset_fingerprint"].to_list() == [first.fingerprint] * 2
    assert data.find("shop").size.nodes == 90
