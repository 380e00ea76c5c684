"""Nothing needs file locks. tests/slurm/test_arrays.py has whole jobs that do without them."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.no_locks import DVS_REFUSAL, without_locks
from tests.support import BRIEF_OPTIONS, TINY, hpcgnn, stored_runs


@pytest.mark.parametrize("call", ["flock", "lockf"])
def test_the_stand_in_refuses_locks(call):
    code = f"import fcntl; fcntl.{call}(open('file', 'w'), fcntl.LOCK_EX)"
    command = [*without_locks(DVS_REFUSAL), sys.executable, "-S", "-c", code]
    assert "Errno 524" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.slow
def test_a_run_on_two_workers_needs_no_lock():
    options = ["--dataset", TINY, "--model", "gcn", *BRIEF_OPTIONS, "--set", "workers=2"]
    hpcgnn("train", *options, under=without_locks(DVS_REFUSAL))
    assert stored_runs()["workers"].to_list() == [2]
    assert not list(Path("results/tmp").iterdir())
