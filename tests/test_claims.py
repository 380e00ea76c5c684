import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hpcgnn.claims import Claims
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.layout import Store
from tests.support import Clock, wait_for


def claims(clock=None):
    return Claims(Store.at("results").root, clock or Clock())


def left_over():
    return [path.name for path in Path("results/claims").iterdir()]


def test_a_claim_has_one_holder_until_it_is_released(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "17")
    one, other = claims(), claims()
    assert (one.take("a"), one.take("a"), other.take("a")) == (True, False, False)
    assert other.holder("a").startswith("Slurm job 17 on ")
    other.release("a")
    assert not other.take("a")
    one.release("a")
    assert other.take("a")
    one.close()
    other.close()
    assert not left_over()


@pytest.mark.parametrize("file_time", [0, 2**32])
def test_a_silent_launch_loses_its_claims_whatever_its_clock_says(file_time):
    silent, heir = claims(Clock(-1e9)), claims(clock := Clock(1e9))
    assert silent.take("a") and silent.take("b")
    for name in left_over():
        os.utime(f"results/claims/{name}", (file_time, file_time))
    assert not heir.take("a")
    clock.now += 119
    assert not heir.take("a")
    clock.now += 2
    assert heir.take("a")
    silent.release("a")
    assert not claims().take("a")
    heir.close()
    assert "b" not in left_over()


def test_a_launch_that_keeps_beating_keeps_its_claims(monkeypatch):
    monkeypatch.setenv("HPCGNN_CLAIM_SECONDS", "0.1")
    busy, other = claims(), claims(clock := Clock())
    busy.take("a")
    (heartbeat,) = Path("results/claims").glob("*.launch")
    for _ in range(3):
        assert not other.take("a")
        clock.now += 1000
        wait_for(lambda seen=heartbeat.read_text(): heartbeat.read_text() != seen)  # noqa: B008
    busy.close()
    other.close()


def test_a_claim_that_was_cut_short_expires():
    other = claims(clock := Clock())
    Path("results/claims").mkdir(parents=True)
    Path("results/claims/a").touch()
    assert not other.take("a")
    clock.now += 121
    assert other.take("a")


@pytest.mark.parametrize("is_on_this_machine", [True, False])
def test_a_process_that_died_on_this_machine_is_not_waited_for(is_on_this_machine):
    claims().take("a")
    (path,) = Path("results/claims").glob("*.launch")
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as gone:
        changes = {"pid": gone.pid} | ({} if is_on_this_machine else {"pid_space": "elsewhere"})
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    assert claims().take("a") == is_on_this_machine


def test_a_requeued_job_does_not_wait_for_itself(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "17")
    claims().take("a")
    assert not claims().take("a")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    monkeypatch.setenv("SLURM_JOB_ID", "18")
    assert not claims().take("a")
    monkeypatch.setenv("SLURM_JOB_ID", "17")
    assert claims().take("a")


def test_each_claim_of_a_dead_launch_goes_to_one_of_many_heirs():
    keys, dead, clock = [str(number) for number in range(60)], claims(), Clock()
    assert all(map(dead.take, keys))
    heirs = [claims(clock) for _ in range(6)]
    assert not any(heir.take(keys[0]) for heir in heirs)
    clock.now += 121
    with ThreadPoolExecutor(len(heirs)) as pool:
        won = Counter(k for ks in pool.map(lambda h: list(filter(h.take, keys)), heirs) for k in ks)
    assert won == dict.fromkeys(keys, 1)


def test_a_claim_that_was_interrupted_in_the_act_is_released_too():
    interrupted = claims()
    interrupted.take("a")
    shutil.copy("results/claims/a", "results/claims/b")
    interrupted.close()
    assert not left_over()


def test_work_goes_ahead_where_no_claim_can_be_written():
    Path("results").mkdir()
    Path("results/claims").touch()
    unable = claims()
    assert unable.take("a")
    unable.close()


def test_claims_cannot_expire_at_once(monkeypatch):
    monkeypatch.setenv("HPCGNN_CLAIM_SECONDS", "0")
    with pytest.raises(HpcgnnError, match="HPCGNN_CLAIM_SECONDS"):
        claims()
