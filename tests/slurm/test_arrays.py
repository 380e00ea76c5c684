"""An array of two jobs, on two nodes where every lock call fails, ends as one job does."""

import errno
import re
import shlex
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from hpcgnn import api
from hpcgnn.claims import Claims
from tests.cluster.test_sharing import HEAD, PLAIN, SEARCH, assert_same_results
from tests.no_locks import DVS_REFUSAL, without_locks
from tests.slurm.cluster import PROGRAM, needs_slurm
from tests.support import launch_here, wait_for

pytestmark = [pytest.mark.slow, needs_slurm]

GRID = HEAD + PLAIN.replace("[0, 1, 2, 3]", str(list(range(12)))) + SEARCH
RUNS_AND_TRIALS = 12 + 9
# No node has the memory for both.
ARRAY = ["--array=0-1", "--nodes=1", "--cpus-per-task=1", "--mem=9000", "--output=task-%N.log"]


def logs():
    return [path.read_text() for path in Path().glob("task-*.log")]


@pytest.mark.parametrize(("code", "kills"), [(errno.ENOSYS, False), (DVS_REFUSAL, True)])
def test_two_jobs_share_a_grid_and_a_search(slurm, monkeypatch, code, kills):
    monkeypatch.setenv("HPCGNN_CLAIM_SECONDS", slurm.env["HPCGNN_CLAIM_SECONDS"])
    launch_here(GRID, out="alone")
    program = Path("without-locks").absolute()
    program.write_text(f'#!/bin/sh\nexec {shlex.join(without_locks(code))} {PROGRAM} "$@"\n')
    program.chmod(0o755)

    # The test holds all the work until both jobs are up, so that both get some.
    planned = api.plan("grid.toml")
    with closing(Claims(planned.store.root)) as gate:
        assert all(map(gate.take, [*planned.sweep.runs, *planned.sweep.plan.study_ids]))
        array = slurm.sbatch("--grid", "grid.toml", size=ARRAY, env={"HPCGNN": str(program)})
        wait_for(lambda: sum("Waiting for process" in log for log in logs()) == 2, seconds=200)
    if kills:
        # Its first worker takes seconds to start, and the run is claimed all that time.
        wait_for(lambda: any(gate.holder(key).endswith("n2") for key in planned.sweep.runs))
        for process in slurm.processes(node="n2"):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    wait_for(lambda: not slurm.run("squeue", "--noheader"), seconds=300)
    if kills:  # nothing of that job was left to clean up
        slurm.run("find", slurm.temp, "-mindepth", "1", "-delete")

    assert slurm.state(array).split().count("COMPLETED") == 2 - kills, logs()
    assert_same_results("results", "alone")
    ended = [re.findall(r"\] (.+?): (?:val|pruned)", log) for log in logs()]
    assert RUNS_AND_TRIALS - kills <= sum(map(len, ended)) < 1.1 * RUNS_AND_TRIALS, logs()
    assert kills or all(ended)
    assert not any("Traceback" in log for log in logs())
