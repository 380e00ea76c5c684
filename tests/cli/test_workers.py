"""Runs with several workers, through the command line and a real Ray."""

import signal
import time
from pathlib import Path

import psutil
import pytest

from hpcgnn import api
from hpcgnn.store.layout import Store
from hpcgnn.store.studies import read_studies
from tests.support import (
    BRIEF,
    BRIEF_OPTIONS,
    TINY,
    addresses_in,
    finish,
    hpcgnn,
    is_alive,
    needs,
    start,
    stored_runs,
    wait_for,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(len(psutil.Process().cpu_affinity()) < 2, reason="needs two cores"),
]

TWO = ["--set", "workers=2", "--set", "precision=fp32"]
TRAIN = ["train", "--dataset", TINY, "--model", "gcn", *BRIEF_OPTIONS, *TWO]


def workers_of(process):
    family = psutil.Process(process.pid).children(recursive=True)
    found = (p for p in psutil.process_iter(["cmdline"]) if p in family and is_alive(p))
    return [p for p in found if "ray::_Worker" in "".join(p.info["cmdline"] or [])]


def saved_state():
    return list(Path("results/artifacts").glob("*state*"))


@needs("strace", namespaces=True)
def test_two_workers_give_one_worker_s_run_and_stay_on_loopback():
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", "t"]
    hpcgnn(*TRAIN, under=strace)
    assert addresses_in(Path("t").read_text()) - {"::1"} == {"127.0.0.1"}
    (row,) = stored_runs().to_dicts()
    alone = api.train(TINY, "gcn", settings=BRIEF | {"precision": "fp32"}, out="alone")
    assert (row["workers"], row["run_id"]) == (2, alone["run_id"])
    assert row["predictions"] == alone["predictions"]
    assert row["train_loss"] == pytest.approx(alone["train_loss"], rel=1e-5)
    assert not list(Path("results/tmp").iterdir())


def test_a_killed_worker_ends_its_peer_and_the_run_goes_on_from_its_state():
    long = ["--set", "epochs=100000", "--set", "lr=1e-5"]
    process = start(*TRAIN, *long, env={"HPCGNN_SAVE_SECONDS": "0.2"})
    wait_for(saved_state)
    victim, peer = workers_of(process)
    victim.kill()
    wait_for(lambda: not is_alive(peer), seconds=10)

    killed = time.time()
    wait_for(lambda: saved_state()[0].stat().st_mtime > killed)
    successors = workers_of(process)
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert len(successors) == 2 and not any(map(is_alive, successors))
    assert [failure.kind for failure in api.status().contents.failures.values()] == ["lost"]

    epochs = []

    def stop(event):
        if running := getattr(event, "running", None):
            epochs.append(running[0].epoch)
            if running[0].epoch:
                raise KeyboardInterrupt

    settings = BRIEF | {"precision": "fp32", "epochs": 100000, "lr": 1e-5}
    with pytest.raises(KeyboardInterrupt):
        api.train(TINY, "gcn", settings=settings, on_event=stop)
    assert epochs[-1] > 2, "one worker goes on from the state that two saved"


def test_more_trials_than_slots_all_end_and_pruned_ones_leave_no_process():
    Path("grid.toml").write_text(
        f'datasets = ["{TINY}"]\nmodels = ["gcn"]\nseeds = [0, 1]\n'
        "settings = { hidden = [8], head_hidden = 8, epochs = 40, trials = 2 }\n"
        "[search]\nspace.lr = [0.05, 1e-9]\nfirst = [{ lr = 0.05 }]\ntolerance = 0"
    )
    process, most = start("launch", "--grid", "grid.toml", *TWO), 0

    def has_ended():
        nonlocal most
        most = max(most, len(workers_of(process)))
        return process.poll() is not None

    wait_for(has_ended)
    finish(process)
    for study in read_studies(Store.at("results")).values():
        assert [trial.state for trial in study.trials] == ["complete", "pruned"]
    cores = len(psutil.Process().cpu_affinity())
    assert 2 <= most <= min(cores, 4) + 2, "at most one ended trial's workers are still dying"


def test_more_workers_than_cores_are_refused_before_ray_starts():
    cores = len(psutil.Process().cpu_affinity())
    refusal = hpcgnn(*TRAIN, "--set", f"workers={cores + 1}", code=1).stderr
    assert f"workers={cores + 1} with threads=1 cannot be placed on" in refusal
    assert not Path("results").exists()
