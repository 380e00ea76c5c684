"""After any fault, each run is in the store once, with the scores of an undisturbed sweep."""

import re
import signal
from pathlib import Path

import pytest

from hpcgnn.store.failures import latest_failures
from hpcgnn.store.layout import Store
from tests.slurm.cluster import needs_slurm
from tests.slurm.conftest import science
from tests.slurm.test_jobs import GRID, log_of
from tests.support import run_files, stored_runs, wait_for

pytestmark = [pytest.mark.slow, needs_slurm]


class Sweep:
    """Remembers what was finished at each fault, and checks that it stays as it was."""

    def __init__(self, slurm, undisturbed):
        self.slurm, self._undisturbed = slurm, undisturbed
        self.jobs, self._finished = [], {}

    def submit(self, **env):
        self.jobs.append(self.slurm.sbatch(*GRID, env=env))
        return self.jobs[-1]

    def in_mid_sweep(self):
        """Wait for one more run to finish and another to be under way."""
        wait_for(lambda: len(run_files()) > len(self._finished))
        self._finished = run_files()
        assert len(self._finished) < 6

    def driver(self):
        (process,) = self.slurm.processes("launch --in-job")
        return process

    def check(self):
        assert self.slurm.ending(self.jobs[-1]) == "COMPLETED", log_of(self.jobs[-1])
        assert science("results").equals(self._undisturbed)
        assert self._finished.items() <= run_files().items()
        logs = "".join(map(log_of, self.jobs))
        announced = re.findall(r"(\w+ seed \d): val", logs)
        assert len(announced) == len(set(announced))
        assert "Traceback" not in logs
        assert not list(Path("results/artifacts").glob("*state*"))
        return logs


@pytest.fixture
def sweep(slurm, undisturbed):
    return Sweep(slurm, undisturbed)


def test_a_killed_worker_is_retried(sweep, slurm):
    sweep.submit(HPCGNN_SAVE_SECONDS="0.3")
    wait_for(lambda: list(Path("results/artifacts").glob("*state*")))
    for worker in wait_for(lambda: slurm.processes("ImplicitFunc.train")):
        worker.kill()
    assert "lost its worker" in sweep.check()
    failures = latest_failures(Store.at("results")).values()
    assert {failure.kind for failure in failures} == {"lost"}
    assert {failure.run_id for failure in failures} <= set(stored_runs()["run_id"])


def test_a_node_whose_ray_is_killed_comes_back(sweep, slurm):
    sweep.submit()
    sweep.in_mid_sweep()
    for process in slurm.processes("raylet/raylet", "n2"):
        process.kill()
    logs = sweep.check()
    assert "Ray stopped on node n2" in logs


def test_the_work_of_a_node_that_is_gone_moves_to_the_other(sweep, slurm):
    sweep.submit()
    sweep.in_mid_sweep()
    before = set(stored_runs()["run_id"])
    for process in slurm.processes("hpcgnn node", "n2"):
        process.kill()
    sweep.check()
    later = stored_runs().filter(~stored_runs()["run_id"].is_in(list(before)))
    assert later["host"].to_list().count("n2") <= 1


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=str)
def test_a_stopped_driver_is_followed_by_a_new_launch(sweep, slurm, stop):
    job = sweep.submit(HPCGNN_SAVE_SECONDS="0.5")
    sweep.in_mid_sweep()
    sweep.driver().send_signal(stop)
    assert slurm.ending(job) == "FAILED"
    assert slurm.leftovers() == []
    assert len(run_files()) < 6
    sweep.submit()
    sweep.check()


def test_scancel_ends_a_job_for_good(sweep, slurm):
    job = sweep.submit()
    sweep.in_mid_sweep()
    slurm.run("scancel", job)
    assert slurm.ending(job) == "CANCELLED"
    assert slurm.leftovers() == []
    sweep.submit()
    sweep.check()
    assert slurm.state(job) == "CANCELLED"


def test_the_time_limit_saves_the_runs_and_requeues(sweep, slurm):
    job = sweep.submit(HPCGNN_SAVE_SECONDS="0.3")
    wait_for(lambda: list(Path("results/artifacts").glob("*state*")))
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    wait_for(lambda: slurm.state(job) == "PENDING")
    assert slurm.leftovers() == []
    assert "to be requeued" in slurm.hpcgnn("status").stdout
    slurm.run("scontrol", "update", f"job={job}", "StartTime=now")
    assert "saved at epoch" in sweep.check()


def test_a_turn_without_progress_is_not_requeued(sweep, slurm):
    job = sweep.submit()
    wait_for(lambda: slurm.processes("cluster.child"))
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    assert slurm.ending(job) == "FAILED"
    assert "not requeued" in log_of(job)
