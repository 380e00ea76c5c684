"""Several launches on one store, stepped by hand in one process."""

import random
from collections import Counter
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from hpcgnn import api
from hpcgnn.api.training import prepare
from hpcgnn.claims import Claims
from hpcgnn.cluster.events import Notice, ignore
from hpcgnn.cluster.machine import Machine
from hpcgnn.execute import execute
from hpcgnn.store.layout import Store
from hpcgnn.store.studies import read_studies
from tests.search.test_search import history
from tests.support import TINY, Clock, launch_here, stored_runs

HEAD = f"""
datasets = ["{TINY}"]
models = ["gcn"]
[settings]
epochs = 20
head_hidden = 8
threads = 1
"""
PLAIN = """
[[experiments]]
name = "plain"
seeds = [0, 1, 2, 3]
settings = { hidden = [8] }
"""
SEARCH = """
[[experiments]]
name = "search"
[experiments.search]
trials = 9
parallel = 3
ensemble = 2
prune_after = 5
tolerance = 0
[experiments.search.space]
hidden = [[8, 8]]
lr = { low = 0.0001, high = 0.1, log = true }
"""


class Job:
    def __init__(self, grid, clock, cpus=1):
        Path("grid.toml").write_text(grid)
        executor = prepare(api.plan("grid.toml"), ignore)
        self.env, self.events, self.running, self.trained = executor.env, [], [], []
        machines, claims = [Machine(cpus=cpus, memory=1 << 40)], Claims(self.env.store.root, clock)
        self.schedule = executor.schedule(machines, self.events.append, claims)

    def take(self):
        self.running += iter(self.schedule.take, None)

    def finish(self, place=0):
        attempt = self.running.pop(place)
        self.trained.append(str(attempt.request))
        self.schedule.end(attempt, execute(attempt.request, self.env, ignore))

    @property
    def notices(self):
        return [event.text for event in self.events if isinstance(event, Notice)]


def work_together(jobs, clock, rng):
    for _ in range(1000):
        if not (jobs := [job for job in jobs if not job.schedule.is_over]):
            return
        clock.now += 1
        (job := rng.choice(jobs)).take()
        if job.running and rng.random() < 0.6:
            job.finish(rng.randrange(len(job.running)))
    pytest.fail("the work never ended")


def assert_same_results(folder, other):
    volatile = ["train_seconds", "finished_at", "host"]
    assert_frame_equal(stored_runs(folder).drop(volatile), stored_runs(other).drop(volatile))
    ours, theirs = (read_studies(Store.at(each)) for each in (folder, other))
    assert {k: history(s) for k, s in ours.items()} == {k: history(s) for k, s in theirs.items()}


@pytest.fixture(scope="module")
def one_job(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("alone"))
        patch.setenv("HPCGNN_DATA", str(folder / "data"))
        (study,) = launch_here(HEAD + PLAIN + SEARCH).contents.studies.values()
    assert {trial.state for trial in study.trials} == {"complete", "pruned"}
    return folder / "results"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_jobs_share_runs_and_trials_and_end_as_one_job_does(one_job, seed):
    clock = Clock()
    jobs = [Job(HEAD + PLAIN + SEARCH, clock, cpus) for cpus in (1, 1, 2)]
    work_together(jobs, clock, random.Random(seed))
    counts = Counter(run for job in jobs for run in job.trained)
    assert (len(counts), set(counts.values())) == (4 + 9, {1})
    assert sum(any("trial" in run for run in job.trained) for job in jobs) > 1
    assert_same_results("results", one_job)
    for job in jobs:
        job.schedule.close()
    assert not list(Path("results/claims").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("finished", [0, 6])
def test_a_job_waits_for_a_dead_one_says_so_and_takes_over(one_job, finished):
    clock = Clock()
    dead, heir = Job(HEAD + PLAIN + SEARCH, clock), Job(HEAD + PLAIN + SEARCH, clock)
    for _ in range(finished):
        dead.take()
        dead.finish()
    dead.take()
    orphan = str(dead.running[0].request)
    dead.schedule._claims._is_closing.set()
    work_together([heir], clock, random.Random(0))
    assert clock.now > 120
    assert len(heir.trained) == 4 + 9 - finished
    assert 1 <= len(heir.notices) <= 3
    assert all(f"claimed {orphan}." in notice for notice in heir.notices)
    assert_same_results("results", one_job)
    dead.finish()  # it had only been cut off
    assert_same_results("results", one_job)


def test_an_outcome_waits_while_another_job_has_the_study():
    clock = Clock()
    job, other = Job(HEAD + SEARCH, clock), Claims(Store.at("results").root, clock)
    job.take()
    (study_id,), run_id = read_studies(job.env.store), job.running[0].request.spec.run_id
    assert other.take(study_id)
    job.finish()
    job.take()
    assert not job.running and not other.take(run_id)
    assert read_studies(job.env.store)[study_id].spent(9) == 0
    other.release(study_id)
    job.schedule.close()
    assert read_studies(job.env.store)[study_id].spent(9) == 1


def test_a_run_that_diverged_in_one_job_is_not_trained_by_the_next():
    clock, grid = Clock(), HEAD + "lr = 1e30" + PLAIN
    first, second = Job(grid, clock), Job(grid, clock)
    for job in (first, second):
        work_together([job], clock, random.Random(0))
    assert (len(first.trained), len(second.trained)) == (4, 0)
