import json
from functools import partial
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.api.training import prepare
from hpcgnn.cluster.events import ignore
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.starts import LocalCluster
from hpcgnn.cluster.supervisor import run_with_ray
from tests.support import BRIEF, TINY, stored_runs


def drive_and_count(executor, send, stop):
    """Sends how many trials Tune's last snapshot holds, and how many folders it copied."""
    from hpcgnn.cluster import tune_internals

    tune_internals._ENDED_TRIALS_KEPT = 2
    executor._drive(None, ignore, stop)
    (snapshot,) = Path().glob("*/experiment_state*.json")
    folders = sum(path.is_dir() for path in snapshot.parent.iterdir())
    send((len(json.loads(snapshot.read_text())["trial_data"]), folders))


@pytest.mark.slow
def test_tune_keeps_only_its_latest_trials():
    planned = api.plan("paper", datasets=[TINY], models=["gcn"], seeds=range(20), settings=BRIEF)
    start, counts = LocalCluster(machine=Machine(cpus=1, memory=4 << 30)), []
    run_with_ray(start, partial(drive_and_count, prepare(planned, ignore)), counts.append)
    ((trials, folders),) = counts
    assert 2 <= trials <= 5 and folders <= 5
    assert stored_runs()["seed"].to_list() == list(range(20))
