import json
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest

from hpcgnn import api
from hpcgnn.api.training import prepare
from hpcgnn.cluster.attempts import Attempt, History
from hpcgnn.cluster.events import ignore
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Resources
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


@pytest.mark.parametrize(
    ("ended", "waiting", "node", "is_kept"),
    [(0.25, 1, "a", False), (0.25, 1, "b", True), (0.25, 0.25, "a", True), (0, 1, "a", True)],
)
@pytest.mark.slow
def test_a_worker_on_a_shared_gpu_makes_way_for_a_run_that_needs_a_whole_one(
    ended, waiting, node, is_kept
):
    from hpcgnn.cluster.driver import _Watch

    def attempt(gpus, name):
        made = Attempt(None, 1, Resources(1, 1, gpus, 0, False), None, History())
        made.placement = [Machine(name=name, address=name, cpus=8, gpus=2, memory=1)]
        return made

    trials = [Mock(trial_id=0, status="RUNNING"), Mock(trial_id=1, status="PENDING")]
    controller = Mock(get_live_trials=lambda: trials)
    watch = _Watch(Mock(attempts={0: attempt(ended, "a"), 1: attempt(waiting, node)}))
    watch.on_trial_complete(controller, trials[0], {})
    assert controller._actor_cache.increase_max.called == is_kept
