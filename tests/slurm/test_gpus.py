import json
from itertools import combinations
from pathlib import Path

import pytest

from tests.slurm.cluster import needs_slurm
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
    log = Path("gpus.jsonl").absolute()
    fakes = {"PYTHONPATH": str(Path(__file__).parents[1] / "fake_gpus"), "FAKE_GPU_LOG": str(log)}
    size = ["--nodes=2", "--gres=gpu:2", "--cpus-per-task=4", "--mem=8000"]
    job = slurm.sbatch("--grid", "grid.toml", size=size, env=fakes | {"HPCGNN_GPU_GB": "16"})
    assert slurm.ending(job) == "COMPLETED", Path(f"hpcgnn-{job}.log").read_text()

    (spread,) = stored_runs().filter(workers=3)["run_id"]
    uses = [json.loads(line) for line in log.read_text().splitlines()]
    group = [use for use in uses if use["run"] == spread]
    assert len({(use["host"], use["gpu"]) for use in group}) == len(group) == 3
    for use in group:
        assert sorted(use["sees"]) == sorted(u["gpu"] for u in group if u["host"] == use["host"])
    sharing = [
        (one["run"], other["run"])
        for one, other in combinations(uses, 2)
        if (one["host"], one["gpu"]) == (other["host"], other["gpu"])
        and max(one["start"], other["start"]) < min(one["end"], other["end"])
    ]
    assert sharing and not any(spread in pair for pair in sharing)
