"""What differs between sites, with stand-ins for their files and programs."""

import signal
from pathlib import Path

import pytest

from hpcgnn import api, cgroups
from hpcgnn.api.slurm import launch_in_job
from hpcgnn.cluster.events import ignore
from hpcgnn.cluster.machine import Machine
from tests.fake_gpus import fake_programs
from tests.support import TINY

NO_LIMIT = "9223372036854771712"


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/memory.max": "5000000",
                "job/step/memory.max": "max",
                "job/cpu.max": "150000 100000",
                "job/step/cpu.max": "max 100000",
            },
        ),
        (
            "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n1:name=systemd:/a:b\n0::/",
            {
                "memory/job/memory.limit_in_bytes": "5000000",
                "memory/job/step/memory.limit_in_bytes": NO_LIMIT,
                "cpu/job/cpu.cfs_quota_us": "150000",
                "cpu/job/cpu.cfs_period_us": "100000",
                "cpu/job/step/cpu.cfs_quota_us": "-1",
                "cpu/job/step/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_machine_keeps_to_its_cgroup(membership, files, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(cgroups, "_ROOT", Path())
    machine = Machine.detect()
    assert (machine.cpus, machine.memory) == (1, 5_000_000)


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_MEM_PER_GPU": "50", "SLURM_GPUS_ON_NODE": "2"},
        {"HPCGNN_MEGABYTES": "n1=7\nn2=100", "SLURMD_NODENAME": "n2", "SLURM_MEM_PER_NODE": "9"},
    ],
)
def test_a_machine_keeps_to_the_memory_of_its_job(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Machine.detect().memory == 100 << 20


@pytest.mark.parametrize(("answer", "state"), [("7;far", "PENDING"), ("7;near", "RUNNING")])
def test_status_asks_the_cluster_that_has_the_job(answer, state, monkeypatch):
    squeue = """case "$*" in
    *--clusters=far*) printf 'CLUSTER: far\\n7 PENDING (None)\\n' ;;
    *--clusters*) exit 1 ;;
    *) printf '8 FAILED (None)\\n7 RUNNING (None)\\n' ;;
    esac"""
    path = fake_programs(sbatch=f"echo '{answer}'", scontrol="echo ClusterName=near", squeue=squeue)
    monkeypatch.setenv("PATH", path)
    api.submit(api.plan("paper", datasets=[TINY]), api.Allocation())
    assert [said for _, said in api.status().jobs] == [state]


def test_a_job_that_cannot_be_requeued_does_not_say_that_it_will_be(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("HPCGNN_NODES", "n1")
    monkeypatch.setenv("HPCGNN_REQUEUE", "0")
    warn = lambda *_, **__: signal.raise_signal(signal.SIGUSR1)  # noqa: E731
    monkeypatch.setattr("hpcgnn.api.slurm.run_launch", warn)
    handler = signal.getsignal(signal.SIGUSR1)
    try:
        with pytest.raises(api.HpcgnnError, match="requeueing is disabled"):
            launch_in_job(
                api.plan("paper", datasets=[TINY]), ignore, on_event=ignore, verbose=False
            )
    finally:
        signal.signal(signal.SIGUSR1, handler)
