from pathlib import Path

import pytest

from tests.slurm.cluster import running_slurm
from tests.support import TINY, hpcgnn, stored_runs, wait_for

# One long run, which is under way at every fault, and five short ones.
GRID = f"""
datasets = ["{TINY}"]
[settings]
hidden = [8, 8]
head_hidden = 8
dropout = 0.2
epochs = 150
lr = 0.001
threads = 1
[[experiments]]
name = "long"
models = ["gen"]
settings.epochs = 1400
[[experiments]]
name = "short"
models = ["gcn"]
seeds = [0, 1, 2, 3, 4]
"""


def science(folder):
    """A store's runs without when, where and how fast they were trained."""
    return stored_runs(folder).drop("train_seconds", "finished_at", "host")


@pytest.fixture(scope="session")
def cluster():
    with running_slurm() as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster):
    """The cluster, with the grid in this folder. No process or temp folder may outlive the test."""
    Path("grid.toml").write_text(GRID)
    yield cluster
    cluster.run("scancel", "--partition=p")
    wait_for(lambda: not cluster.run("squeue", "--noheader"))
    assert cluster.leftovers() == []


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The grid's runs from a local launch."""
    folder = tmp_path_factory.mktemp("local")
    (folder / "grid.toml").write_text(GRID)
    options = ["--grid", folder / "grid.toml", "--out", folder / "results"]
    hpcgnn("launch", *options, env={"HPCGNN_DATA": str(folder / "data")})
    return science(folder / "results")
