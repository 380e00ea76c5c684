"""A worker takes seconds to start, so a launch of many short runs must keep the ones it has."""

from collections import Counter
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.api.training import run_launch
from hpcgnn.cluster.events import ignore
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.starts import LocalCluster
from tests.slurm.cluster import needs_slurm
from tests.support import TINY

pytestmark = pytest.mark.slow

RUNS = 160
GRID = f"""
datasets = ["{TINY}"]
models = ["gcn"]
seeds = {list(range(RUNS))}
settings = {{ hidden = [8], epochs = 1, threads = 1, loss = "signed:loss" }}
"""
# Each run signs a log. Until all workers have done so, it dawdles, so that work is left for them.
SIGNED = """
import os, pathlib, socket, sys, time, torch

def loss(logits, labels):
    if "default_worker" in sys.argv[0] and logits.requires_grad:
        log = pathlib.Path({log!r})
        with log.open("a") as file:
            file.write(f"{{socket.gethostname()}}-{{os.getpid()}}\\n")
        time.sleep(0.4 if len(set(log.read_text().split())) < {workers} else 0.02)
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none")
"""
# As on a busy network disk: every worker but the first is still loading when runs begin to end.
LATE = """
import os, sys, time

class Late:
    def find_spec(self, name, *_):
        if name == "ray.tune" and "default_worker" in sys.argv[0]:
            try:
                os.mkdir({first!r})
            except FileExistsError:
                while not os.path.exists({log!r}):
                    time.sleep(0.1)
                time.sleep(1)

sys.meta_path.insert(0, Late())
"""


def write_grid(workers):
    Path("short.toml").write_text(GRID)
    Path("signed.py").write_text(SIGNED.format(log=str(Path.cwd() / "runs.log"), workers=workers))


def assert_shared_among(workers):
    counts = Counter(Path("runs.log").read_text().split())
    assert counts.total() == RUNS
    assert len(counts) == workers and min(counts.values()) > RUNS / workers / 3, counts


@needs_slurm
def test_the_workers_of_two_nodes_last_for_the_whole_launch(slurm):
    write_grid(workers=4)
    job = slurm.sbatch("--grid", "short.toml", size=["--nodes=2", "--cpus-per-task=2"])
    assert slurm.ending(job) == "COMPLETED"
    assert_shared_among(4)


def test_a_late_worker_still_gets_its_share(monkeypatch):
    write_grid(workers=2)
    (site := Path.cwd() / "site").mkdir()
    late = LATE.format(first=str(site / "first"), log=str(Path.cwd() / "runs.log"))
    (site / "sitecustomize.py").write_text(late)
    monkeypatch.syspath_prepend(site)
    start = LocalCluster(machine=Machine(cpus=2, memory=8 << 30))
    run_launch(api.plan("short.toml"), ignore, start)
    assert_shared_among(2)
