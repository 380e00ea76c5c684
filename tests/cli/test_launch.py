import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from hpcgnn.store.failures import latest_failures
from hpcgnn.store.layout import Store
from hpcgnn.store.studies import read_studies
from tests.search.test_search import SEARCH
from tests.support import (
    BRIEF_OPTIONS,
    TINY,
    finish,
    hpcgnn,
    is_alive,
    run_files,
    start,
    stored_runs,
    wait_for,
)

LAUNCH = ["launch", "--grid", "paper", "--datasets", TINY, *BRIEF_OPTIONS]
SLOW_LAUNCH = [*LAUNCH, "--models", "gcn", "--seeds", "0-7", "--set", "epochs=600"]


def test_a_launch_trains_its_runs_through_ray():
    hpcgnn(*LAUNCH, "--models", "gcn", "--seeds", "0,1")
    assert stored_runs().select("model", "seed").rows() == [("gcn", 0), ("gcn", 1)]


@pytest.mark.slow
def test_train_and_launch_give_the_same_numbers_and_share_a_store():
    same = [*BRIEF_OPTIONS, "--set", "threads=1", "--set", "label_noise=.1"]
    for model in ("gat", "gen"):
        hpcgnn("train", "--dataset", TINY, "--model", model, "--seed", 1, "--out", "alone", *same)
    hpcgnn("train", "--dataset", TINY, "--model", "gen", *same)
    trained = run_files()

    options = [*LAUNCH, "--models", "gat,gen", "--seeds", "0,1", *same]
    assert "4 runs, 1 done, 3 to run" in hpcgnn(*options, "--dry-run").stdout
    assert run_files() == trained
    launched = hpcgnn(*options)
    assert trained.items() < run_files().items()
    volatile = ["train_seconds", "finished_at"]
    assert stored_runs().filter(seed=1).drop(volatile).equals(stored_runs("alone").drop(volatile))

    first, *lines = launched.stderr.splitlines()
    assert first == "Grid paper: 4 runs, 1 done, 3 to run."
    assert [line[:4] for line in lines] == ["[1/3", "[2/3", "[3/3"]
    plans = {path: path.read_text() for path in Path("results/plans").iterdir()}
    assert "0 to run" in hpcgnn(*options).stderr
    assert plans == {path: path.read_text() for path in Path("results/plans").iterdir()}
    assert "4 done, 0 failed, 0 missing" in hpcgnn("status").stdout


@pytest.mark.slow
def test_a_diverged_run_fails_the_launch_and_no_other_run():
    Path("grid.toml").write_text(
        f'datasets = ["{TINY}"]\nmodels = ["gcn"]\n'
        "settings = { hidden = [8], epochs = 5 }\nvary = { lr = [1e30, 0.01, 0.02] }"
    )
    assert "diverged: val_loss became" in hpcgnn("launch", "--grid", "grid.toml", code=1).stdout
    assert sorted(stored_runs()["lr"]) == [0.01, 0.02]
    again = hpcgnn("launch", "--grid", "grid.toml", code=1)
    assert "1 diverged earlier, 0 to run" in again.stderr
    assert "2 done, 1 failed, 0 missing" in hpcgnn("status").stdout


@pytest.mark.slow
def test_a_worker_that_cannot_load_torch_says_so(tmp_path):
    Path("broken").mkdir()
    Path("broken/torch.py").write_text("raise OSError('libcudnn.so.9 is missing')")
    options = [*LAUNCH, "--models", "gcn", "--seeds", "0"]
    said = hpcgnn(*options, env={"PYTHONPATH": str(tmp_path / "broken")}, code=1).stderr
    assert said.count("cannot load the training code. OSError: libcudnn.so.9 is missing") == 1
    assert "memory" not in said


@pytest.mark.parametrize(
    ("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
@pytest.mark.slow
def test_a_stopped_launch_leaves_nothing_but_its_finished_runs(stop, code):
    process = start(*SLOW_LAUNCH)
    finished = wait_for(run_files)
    family = psutil.Process(process.pid).children(recursive=True)
    folder = Path(family[0].cwd())
    assert (folder / "token").exists()
    process.send_signal(stop)
    finish(process, code)
    wait_for(lambda: not any(map(is_alive, family)) and not folder.exists(), seconds=20)
    assert finished.items() <= run_files().items()
    assert len(stored_runs()) < 8


@pytest.mark.slow
def test_workers_are_reused_and_a_killed_one_is_replaced():
    # With a core for each of the eight runs, there would be nothing to reuse.
    cores = psutil.Process().cpu_affinity()[:2]
    on_few_cores = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    saving = {"HPCGNN_SAVE_SECONDS": "0.1"}
    process = start(*SLOW_LAUNCH, "--set", "threads=1", under=on_few_cores, env=saving)
    workers = set()

    def training_workers():
        family = psutil.Process(process.pid).children(recursive=True)
        found = [p for p in psutil.process_iter(["cmdline"]) if p in family]
        busy = [p for p in found if "ImplicitFunc.train" in "".join(p.info["cmdline"] or [])]
        workers.update(busy)
        return busy

    # The first saved state shows that a run is under way and far from its end.
    wait_for(lambda: list(Path("results/artifacts").glob("*state*")))
    wait_for(training_workers)[0].kill()
    wait_for(lambda: (training_workers(), len(run_files()) == 8)[1])
    assert "lost its worker" in finish(process).stderr
    (failure,) = latest_failures(Store.at("results")).values()
    assert "actor died" in failure.traceback
    assert stored_runs()["seed"].to_list() == list(range(8))
    assert len(workers) <= len(cores) + 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "epochs"], "--set takes KEY=VALUE"),
        (["--set", "split=gven"], "Did you mean 'given'"),
        (["--seeds", "1,x"], "--seeds takes whole numbers"),
        (["--nodes", "2"], "Add --slurm"),
        (["--slurm", "--address", "here:1"], "Choose one of"),
        (["--address", "auto"], "HOST:PORT"),
        (["--models", ""], "--models is empty"),
        (["--out", sys.executable], "is a file"),
    ],
)
def test_bad_options_are_explained(arguments, message):
    assert message in hpcgnn(*LAUNCH, *arguments, code=1).stderr


def modules_imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "hpcgnn", *words]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_help_imports_nothing_heavy():
    modules = modules_imported_by("--help")
    assert "typer" in modules
    assert not modules & {"torch", "ray", "polars", "numpy", "pydantic", "pyarrow"}


@pytest.mark.slow
def test_planning_imports_only_what_it_needs():
    modules = modules_imported_by(*LAUNCH, "--dry-run")
    assert "hpcgnn.plan.expand" in modules
    heavy = ("torch", "ray", "optuna", "matplotlib", "sklearn", "scipy.optimize", "scipy.special")
    assert not [module for module in modules if module.startswith(heavy)]


@pytest.mark.slow
def test_a_killed_search_ends_with_exactly_its_budget():
    Path("grid.toml").write_text(SEARCH)
    launch = ["launch", "--grid", "grid.toml", "--set", "epochs=400"]

    def trials():
        studies = read_studies(Store.at("results")).values()
        return [trial for study in studies for trial in study.trials if trial.state != "asked"]

    process = start(*launch)
    wait_for(lambda: len(trials()) >= 3)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    finish(process, -9)
    wait_for(lambda: not any(map(is_alive, family)))
    early, files = trials(), run_files()
    assert f" {len(early)}/8 " in hpcgnn("status").stdout
    assert len(early) < 8
    assert "1 of 1 study is in the store" in hpcgnn(*launch).stdout
    assert (len(trials()), trials()[: len(early)]) == (8, early)
    assert "12 trials in 1 study, 8 done, 4 to run" in hpcgnn(*launch, "--set", "trials=12").stderr
    assert len(trials()) == 12
    assert files.items() <= run_files().items()
