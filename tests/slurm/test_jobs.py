import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from hpcgnn.cluster.sandbox import sealed_environment
from hpcgnn.data.generate import Recipe, generate
from tests.slurm.cluster import ADDRESSES, PROGRAM, needs_slurm
from tests.slurm.conftest import science
from tests.support import addresses_in, stored_runs, wait_for

pytestmark = [pytest.mark.slow, needs_slurm]

GRID = ("--grid", "grid.toml")
SHORT = (*GRID, "--set", "epochs=20")

# Somebody else's Ray, brought up through hpcgnn's own start-up. It says where it is, and stays.
OTHER_RAY = """
import json, sys, time
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.starts import LocalCluster
from hpcgnn.cluster.supervisor import run_with_ray

def stay(send, stop):
    import os, ray
    send([ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN_PATH"]])
    time.sleep(600)

def main():
    start = LocalCluster(machine=Machine(cpus=1, memory=4 << 30))
    run_with_ray(start, stay, lambda found: print(json.dumps(found), flush=True))
"""
KNOCK = (
    "import sys, ray._raylet as r; r.GcsClient(address=sys.argv[1]).get_all_node_info(timeout=5)"
)


def log_of(job):
    return Path(f"hpcgnn-{job}.log").read_text()


def option(process, name):
    return re.search(rf"--{name}=(\S+)", " ".join(process.cmdline()))[1]


def wrapper(body):
    path = Path("my hpcgnn").absolute()
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
    return {"HPCGNN": str(path)}


def test_sbatch_uses_both_nodes_and_talks_to_nobody_else(slurm, undisturbed, tmp_path):
    long_temp, out = tmp_path / ("t" * 60), "my results $(touch x)"
    long_temp.mkdir()
    strace = 'strace -f --seccomp-bpf -qq -e trace=connect,sendto -o "trace-$(hostname)-$$"'
    env = wrapper(f'exec {strace} "{PROGRAM}" "$@"') | {"TMPDIR": str(long_temp)}
    job = slurm.sbatch(*GRID, "--out", out, size=["--nodes=2", "--mem=3G"], env=env)

    wait_for(lambda: len(slurm.processes("raylet/raylet")) == 3)
    (gcs,) = slurm.processes("gcs_server --")
    (raylet,) = slurm.processes("raylet/raylet", "n2")
    folders = {Path(process.cwd()) for process in slurm.processes("cluster.child")}
    token = Path(gcs.environ()["RAY_AUTH_TOKEN_PATH"]).read_text()
    assert not slurm.processes(token)
    assert f"CPU,1,memory,{3 << 30}," in re.sub(
        r"\.0\b", "", option(raylet, "static_resource_list")
    )
    for key, is_let_in in (("0" * 64, False), (token, True)):
        Path(f"key-{is_let_in}").mkdir()
        knock = subprocess.run(
            [*slurm.enter(), sys.executable, "-c", KNOCK, option(raylet, "gcs-address")],
            env=sealed_environment(Path(f"key-{is_let_in}").absolute(), key),
            capture_output=True,
            text=True,
        )
        assert (knock.returncode == 0, "Authentication" in knock.stderr) == (
            is_let_in,
            not is_let_in,
        )

    assert slurm.ending(job) == "COMPLETED", log_of(job)
    assert science(out).equals(undisturbed)
    assert set(stored_runs(out)["host"]) == {"n1", "n2"}
    assert token not in log_of(job)
    traces = [path.read_text() for path in Path().glob("trace-*")]
    assert len(traces) == 3
    assert addresses_in("".join(traces)) - {"127.0.0.1", "::1"} == {
        ADDRESSES["n1"],
        ADDRESSES["n2"],
    }
    assert len(folders) == 3
    assert not any(folder.exists() for folder in folders)
    assert not [*long_temp.iterdir(), *Path(out, "tmp").iterdir(), *Path().glob("x")]


def test_launch_slurm_submits_the_script_and_status_follows_it(slurm, undisturbed):
    launch = ["launch", *GRID, "--out", "100% mine", "--slurm", "--nodes", 2, "--gpus", 1]
    launch += [
        "--cpus",
        1,
        "--memory",
        "3G",
        "--time",
        20,
        "--partition",
        "p",
        "--sbatch=--comment=a b",
    ]
    shown = slurm.hpcgnn(*launch, "--dry-run").stdout
    assert "--nodes=2 --gres=gpu:1 --cpus-per-task=1 --mem=3G --time=20 --partition=p '--c" in shown
    assert not Path("100% mine").exists()
    assert "sbatch made no job" in slurm.hpcgnn(*launch, "--partition", "gone", code=1).stderr

    job = re.search(r"job (\d+)", slurm.hpcgnn(*launch).stdout)[1]
    wait_for(lambda: slurm.processes("cluster.child"))
    assert f"Slurm job {job}: RUNNING" in slurm.hpcgnn("status", "100% mine").stdout
    assert slurm.ending(job) == "COMPLETED"
    assert science("100% mine").equals(undisturbed)
    assert set(stored_runs("100% mine")["host"]) == {"n1", "n2"}
    log = slurm.hpcgnn("status", "100% mine").stdout.partition("finished. Log: ")[2].splitlines()[0]
    assert "6 of 6 runs are in the store" in Path(log).read_text()
    assert "Submitted" not in slurm.hpcgnn(*launch).stdout


def test_two_jobs_share_a_node_with_another_ray_which_can_then_be_joined(slurm):
    Path("other_ray.py").write_text(OTHER_RAY)
    command = [*slurm.enter("n1"), sys.executable, "-c", "import other_ray; other_ray.main()"]
    with subprocess.Popen(command, env=os.environ | slurm.env, stdout=subprocess.PIPE) as other:
        try:
            jobs = [slurm.sbatch(*SHORT, "--out", out, size=["--nodelist=n1"]) for out in "ab"]
            address, token_path = json.loads(other.stdout.readline())
            wait_for(lambda: len(slurm.processes("gcs_server --", "n1")) == 2)
            assert [slurm.ending(job) for job in jobs] == ["COMPLETED"] * 2, log_of(jobs[0])
            join = ["launch", *SHORT, "--out", "c", "--address", address]
            stranger = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "0" * 64}
            assert "needs its token" in slurm.hpcgnn(*join, node="n1", env=stranger, code=1).stderr
            slurm.hpcgnn(*join, node="n1", env={"RAY_AUTH_TOKEN_PATH": token_path})
        finally:
            for process in psutil.Process(other.pid).children():
                process.kill()
    assert science("a").equals(science("b")) and science("a").equals(science("c"))
    wait_for(lambda: not slurm.leftovers(), seconds=20)


@pytest.mark.parametrize("what", ["store", "cache"])
def test_a_disk_that_one_node_cannot_see_is_refused_by_name(slurm, what):
    unshared = slurm.folder / "unshared"
    out = unshared / "results" if what == "store" else Path("results")
    env = {"HPCGNN_DATA": str(unshared / "data")} if what == "cache" else {}
    job = slurm.sbatch(*GRID, "--out", out, env=env)
    assert slurm.ending(job) == "FAILED"
    assert re.search(rf"Error: Node n2 cannot see .*{what} {unshared}", log_of(job))
    assert not re.search(r"Node n1|\[1/6", log_of(job))


def test_a_stalled_start_times_out_and_names_the_log(slurm):
    stalls = f'[[ $(hostname) == n2 ]] && exec cat >/dev/null\nexec "{PROGRAM}" "$@"'
    job = slurm.sbatch(*GRID, env=wrapper(stalls) | {"HPCGNN_START_SECONDS": "15"})
    assert slurm.ending(job) == "FAILED"
    log = re.search(r"in 15 seconds, waiting for .*n2 to join.* Its log is (.+)", log_of(job))[1]
    assert "gcs_server" in Path(log).read_text()


def test_a_queued_job_trains_what_was_submitted(slurm, data, small_graph):
    grid = 'datasets = ["shop"]\nmodels = ["mine:Conv"]\nsettings = { hidden = [8], epochs = 3 }'
    Path("grid.toml").write_text(grid)
    Path("mine.py").write_text("from torch_geometric.nn import GraphConv as Conv")
    shop = data.add("shop", small_graph)
    own_temp = {"TMPDIR": str(Path.cwd())}  # trying the layer makes torch leave a folder there
    submitted = slurm.hpcgnn("launch", *GRID, "--slurm", "--sbatch=--hold", env=own_temp).stdout
    job = re.search(r"job (\d+)", submitted)[1]

    Path("grid.toml").write_text(grid.replace("mine:Conv", "gcn"))
    Path("mine.py").write_text("raise RuntimeError")
    data.add("shop", generate(Recipe(nodes=90, features=20, classes=2)))
    slurm.run("scontrol", "release", job)
    assert slurm.ending(job) == "COMPLETED", Path(f"results/logs/slurm-{job}.log").read_text()
    assert stored_runs()["model", "dataset_fingerprint"].rows() == [("mine:Conv", shop.fingerprint)]
