"""A launch on a full disk, without a reader, and under limits that keep Ray from starting."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.cluster.events import Ended, ignore
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.starts import LocalCluster
from hpcgnn.cluster.supervisor import run_with_ray
from hpcgnn.errors import CannotWrite
from hpcgnn.shortages import limits_behind, tight_limits
from tests.cli.test_launch import LAUNCH
from tests.slurm.conftest import science
from tests.support import (
    BRIEF,
    BRIEF_OPTIONS,
    TINY,
    finish,
    hpcgnn,
    launch_here,
    needs,
    start,
    wait_for,
)

needs_mounts = needs("nsenter", namespaces=True)

ONE_RUN = [*LAUNCH, "--models", "gcn", "--seeds", "0"]
GRID = f'datasets = ["{TINY}"]\nmodels = ["gcn"]\nseeds = [0, 1, 2, 3]\n'
SEARCH = GRID + "search = { trials = 2, space.dropout = [0.1, 0.2] }"


@pytest.fixture
def small_disk():
    """Mounts a tmpfs in a namespace, and gives the prefix of a command that runs in there."""
    holders = []

    def mount(folder, size):
        script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo && exec cat'
        command = ["unshare", "--mount", "sh", "-c", script, folder]
        holders.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holders[-1].stdout.readline()
        return ["nsenter", f"--target={holders[-1].pid}", "--mount", f"--wd={Path.cwd()}"]

    yield mount
    for holder in holders:
        holder.communicate()


@pytest.mark.slow
@needs_mounts
def test_a_full_disk_stops_the_launch_which_resumes_once_there_is_room(small_disk):
    Path("disk").mkdir()
    inside = small_disk("disk", "200k")
    grid = GRID.replace("[0, 1, 2, 3]", str(list(range(24))))
    settings = BRIEF | {"threads": 1}
    launch_here(grid, settings=settings, out="expected")
    launch = ["launch", "--grid", "grid.toml", "--out", Path("disk/results").absolute()]
    launch += [f"--set={key}={value}" for key, value in settings.items()]

    said = hpcgnn(*launch, under=inside, code=1).stderr
    assert "No space left on device. The launch has stopped" in said
    assert 0 < said.count(": val ") < 24
    assert "Cannot write in" in hpcgnn(*launch, under=inside, code=1).stderr

    subprocess.run([*inside, "mount", "-o", "remount,size=20m", "disk"], check=True)
    resumed = hpcgnn(*launch, under=inside).stderr
    assert said.count(": val ") + resumed.count(": val ") == 24
    subprocess.run([*inside, "cp", "-r", Path("disk/results").absolute(), "."], check=True)
    assert science("results").equals(science("expected"))


@pytest.mark.parametrize(
    ("grid", "writer"),
    [
        (GRID, "execute.write_run"),
        (SEARCH, "execute.write_run"),
        (SEARCH, "search.trials.write_study"),
    ],
    ids=["a run", "a trial", "a study"],
)
def test_nothing_is_trained_after_a_write_has_failed(grid, writer, monkeypatch):
    from hpcgnn.execute import fit

    def full(*_):
        raise CannotWrite("Disk quota exceeded.")

    trained, events = [], []
    with monkeypatch.context() as patch:
        patch.setattr(f"hpcgnn.{writer}", full)
        patch.setattr("hpcgnn.execute.fit", lambda *a, **k: trained.append(a) or fit(*a, **k))
        with pytest.raises(api.HpcgnnError, match=r"quota exceeded\. The launch has stopped"):
            launch_here(grid, on_event=events.append, settings=BRIEF)
    assert len(trained) <= 1
    assert not any(isinstance(event, Ended) for event in events)
    assert launch_here(grid, settings=BRIEF).is_complete


@pytest.mark.slow
def test_a_hang_up_saves_the_run_although_nobody_reads_any_more():
    process = start(
        *ONE_RUN, "--set", "epochs=100000", "--verbose", env={"HPCGNN_SAVE_SECONDS": "1"}
    )
    process.stdout.close()
    process.stderr.close()
    try:
        (state,) = wait_for(lambda: list(Path("results/artifacts").glob("*state*")))
        state.unlink()
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGHUP)
        assert process.wait(timeout=120) == 130
    finally:
        process.kill()
    assert state.exists()


@pytest.mark.slow
def test_a_report_is_written_although_nobody_reads_its_tables():
    launch_here(GRID, settings=BRIEF)
    process = start("report", "--no-figures")
    process.stdout.close()
    assert process.wait(timeout=120) == 0
    assert Path("results/report/index.html").exists()


@pytest.mark.slow
@needs_mounts
def test_a_full_temp_folder_is_named(small_disk):
    inside = small_disk("/mnt", "1m")
    said = hpcgnn(*ONE_RUN, under=inside, env={"TMPDIR": "/mnt"}, code=1).stderr
    assert "The temp folder /mnt has 1.0 MB free" in said


@pytest.mark.slow
def test_too_little_address_space_is_named():
    limited = ["prlimit", f"--as={1_000_000 << 10}"]
    said = hpcgnn(*ONE_RUN, under=limited, env={"HPCGNN_START_SECONDS": "40"}, code=1).stderr
    assert "`ulimit -v` is 1000000" in said


def test_a_limit_is_blamed_only_if_it_is_tight_and_the_error_fits(monkeypatch):
    limits = {resource.RLIMIT_AS: resource.RLIM_INFINITY, resource.RLIMIT_NPROC: 10**7}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits[kind],) * 2)
    assert tight_limits() == []
    limits[resource.RLIMIT_NPROC] = 128
    assert "`ulimit -u` is 128" in limits_behind(RuntimeError("can't start new thread"))[0]
    assert limits_behind(KeyError("lr")) == []


@pytest.mark.parametrize(
    ("program", "cause"), [("/absent", "could not be started.*/absent"), ("/bin/false", "code 1")]
)
def test_a_child_that_does_not_start_is_explained_and_leaves_no_token(program, cause, monkeypatch):
    (folder := Path("private").absolute()).mkdir()
    monkeypatch.setattr("hpcgnn.cluster.supervisor.private_folder", lambda: folder)
    monkeypatch.setattr(sys, "executable", program)
    with pytest.raises(api.HpcgnnError, match=cause):
        run_with_ray(LocalCluster(machine=Machine(cpus=1, memory=1 << 30)), None, ignore)
    assert not folder.exists()


@pytest.mark.slow
def test_a_start_on_a_slow_installation_outlasts_ray_s_own_limits():
    Path("slow").mkdir()
    cached = Path("cached").absolute()
    Path("slow/sitecustomize.py").write_text(
        "import os, sys, time\n"
        f"if 'dashboard/agent.py' in str(sys.orig_argv) and not os.path.exists('{cached}'):\n"
        f"    open('{cached}', 'w').close()\n"
        "    time.sleep(40)\n"
    )
    finish(start(*ONE_RUN, env={"PYTHONPATH": os.fspath(Path("slow").absolute())}))
    assert cached.exists()


@pytest.mark.slow
def test_a_command_that_loads_triton_ends_quietly():
    done = hpcgnn("train", "--dataset", TINY, "--model", "GATv2Conv", *BRIEF_OPTIONS)
    assert "leaked" not in done.stderr
