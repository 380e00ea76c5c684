"""Launches on stand-ins for faulty GPUs, through the command line and a real Ray."""

from collections import Counter
from pathlib import Path

import psutil
import pytest

from tests.fake_gpus import (
    OLD_DRIVER,
    fake_gpus,
    fake_programs,
    nvidia_smi,
    runs_that_shared_a_gpu,
    uses,
)
from tests.support import BRIEF_OPTIONS, TINY, hpcgnn, run_files, stored_runs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(len(psutil.Process().cpu_affinity()) < 2, reason="needs two cores"),
]

OPTIONS = [*BRIEF_OPTIONS, "--set", "epochs=40", "--set", "threads=1"]
LAUNCH = ["launch", "--grid", "paper", "--datasets", TINY, "--models", "gcn", *OPTIONS]
TRAIN = ["train", "--dataset", TINY, "--model", "gcn", *OPTIONS]
PREDICT = ["predict", "--dataset", TINY, "--to", "p.csv"]


def two_gpus(**changes):
    return fake_gpus(CUDA_VISIBLE_DEVICES="0,1", **changes)


@pytest.mark.parametrize("bad_gpu", "01")
def test_one_poisoned_worker_of_two_loses_no_run(bad_gpu):
    env = two_gpus(FAKE_BAD_GPU=bad_gpu, HPCGNN_SHARE_GPUS="0")
    said = hpcgnn(*LAUNCH, "--seeds", "0-3", env=env).stderr
    assert stored_runs()["seed"].to_list() == [0, 1, 2, 3]
    assert "lost its worker: RuntimeError: CUDA error: an illegal memory access" in said
    poisoned = Counter(use["pid"] for use in uses() if use["is_poisoned"])
    assert set(poisoned.values()) == {1}, "a poisoned process got another run"
    assert len(list(Path("results/failures").iterdir())) == len(poisoned)


def test_train_goes_on_in_new_processes_and_last_without_the_fast_path():
    said = hpcgnn(*TRAIN, env=two_gpus(FAKE_BAD_KERNEL="1")).stderr
    assert "goes on in new processes" in said
    assert [use["is_fast"] for use in uses()] == [True, True, True, False]
    assert len({use["pid"] for use in uses()}) == 4 and len(stored_runs()) == 1


@pytest.mark.parametrize("command", [LAUNCH, TRAIN, PREDICT], ids=lambda command: command[0])
def test_a_gpu_that_torch_cannot_use_is_refused_once(command):
    if command is PREDICT:
        hpcgnn(*TRAIN)
    before = run_files()
    said = hpcgnn(*command, env=two_gpus(FAKE_UNUSABLE=OLD_DRIVER), code=1).stderr
    assert said.count("found version 12020") == 1 and "driver 580 or later" in said
    assert (uses(), run_files(), Path("results/failures").exists()) == ([], before, False)


@pytest.mark.parametrize(
    ("command", "changes", "notices", "is_fast"),
    [
        ([*LAUNCH, "--seeds", "0-2"], {"FAKE_PRODUCT": "1"}, 0, True),
        ([*LAUNCH, "--seeds", "0-2"], {"FAKE_PRODUCT": "1.01"}, 1, False),
        (TRAIN, {"FAKE_FAST_PATH": "crash"}, 1, False),
        (TRAIN, {"FAKE_FAST_PATH": "crash", "HPCGNN_FAST_PATH": "0"}, 0, False),
    ],
)
def test_runs_use_the_fast_path_only_where_it_passed(command, changes, notices, is_fast):
    said = hpcgnn(*command, env=two_gpus(**changes)).stderr
    assert said.count("use plain torch operations") == notices
    assert ("kernels give other" in said) == (changes.get("FAKE_PRODUCT") == "1.01")
    assert {use["is_fast"] for use in uses()} == {is_fast}


@pytest.mark.parametrize("mode", ["Default", "Exclusive_Process"])
def test_a_gpu_in_exclusive_mode_is_not_shared(mode):
    env = fake_gpus(CUDA_VISIBLE_DEVICES="0", PATH=fake_programs(nvidia_smi=nvidia_smi(mode)))
    hpcgnn(*LAUNCH, "--seeds", "0-3", "--set", "epochs=600", env=env)
    assert bool(runs_that_shared_a_gpu()) == (mode == "Default")
    assert {use["triton_cache"] for use in uses()} == {str(Path.home())}
