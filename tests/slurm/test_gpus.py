from pathlib import Path

import pytest

from tests.fake_gpus import OLD_DRIVER, fake_gpus, runs_that_shared_a_gpu, uses
from tests.slurm.cluster import needs_slurm
from tests.slurm.test_jobs import SHORT, log_of
from tests.support import TINY, stored_runs

pytestmark = [pytest.mark.slow, needs_slurm]

GRID = f"""
datasets = ["{TINY}"]
settings = {{ hidden = [8, 8], head_hidden = 8, epochs = 300, threads = 1 }}
[[experiments]]
name = "spread"
models = ["gen"]
settings = {{ workers = 3, epochs = 40 }}
[[experiments]]
name = "small"
models = ["gcn", "own:Conv"]
seeds = [0, 1]
"""
OWN_LAYER = """
import torch
class Conv(torch.nn.Linear):
    def forward(self, x, edge_index):
        return super().forward(x.index_add(0, edge_index[1], x[edge_index[0]]))
"""


def test_workers_span_nodes_on_their_own_gpus_while_small_runs_share_the_last(slurm):
    Path("grid.toml").write_text(GRID)
    Path("own.py").write_text(OWN_LAYER)
    size = ["--nodes=2", "--gres=gpu:2", "--cpus-per-task=4", "--mem=8000"]
    job = slurm.sbatch("--grid", "grid.toml", size=size, env=fake_gpus())
    assert slurm.ending(job) == "COMPLETED", log_of(job)

    (spread,) = stored_runs().filter(workers=3)["run_id"]
    group = [use for use in uses() if use["run"] == spread]
    assert len({(use["host"], use["gpu"]) for use in group}) == len(group) == 3
    for use in group:
        assert sorted(use["sees"]) == sorted(u["gpu"] for u in group if u["host"] == use["host"])
    sharing = runs_that_shared_a_gpu()
    assert sharing and not any(spread in pair for pair in sharing)


def test_only_the_node_whose_fast_path_fails_trains_without_it(slurm):
    env = fake_gpus(FAKE_FAST_PATH="the product is wrong", FAKE_FAULTY_HOST="n2")
    job = slurm.sbatch(*SHORT, size=["--nodes=2", "--gres=gpu:1"], env=env)
    assert slurm.ending(job) == "COMPLETED", log_of(job)
    assert log_of(job).count("plain torch") == log_of(job).count("Runs on n2 use plain torch") == 1
    assert {(use["host"], use["is_fast"]) for use in uses()} == {("n1", True), ("n2", False)}


def test_nodes_whose_gpus_torch_cannot_use_are_refused_together(slurm):
    env = fake_gpus(FAKE_UNUSABLE=OLD_DRIVER)
    job = slurm.sbatch(*SHORT, size=["--nodes=2", "--gres=gpu:1"], env=env)
    assert slurm.ending(job) == "FAILED"
    assert log_of(job).count("too old (found") == 1 and "on n1, n2:" in log_of(job)
    assert uses() == []
    assert "on the cluster test" in slurm.hpcgnn("doctor").stdout
