import errno
import os
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.api import checks
from hpcgnn.cluster.gpu_check import GpuReport, check_gpus
from hpcgnn.cluster.machine import Machine
from tests.fake_gpus import OLD_DRIVER, fake_gpus, fake_programs, nvidia_smi
from tests.support import hpcgnn

CONFIGURATION = "printf 'Configuration data\\nClusterName  = ours\\nSLURM_VERSION = 24.11.5\\n'"


@pytest.fixture
def findings(monkeypatch):
    """By subject, on a machine that has only the given programs and GPU. Ray is not started."""

    def findings(out="results", gpu=None, **programs):
        monkeypatch.setenv("PATH", fake_programs(**programs).partition(":")[0])
        monkeypatch.setattr(checks, "run_with_ray", lambda *_: None)
        monkeypatch.setattr(checks, "check_gpus", lambda *_, **__: gpu)
        machine = Machine(cpus=2, memory=1 << 33, gpus=len(gpu.names) or 1 if gpu else 0)
        monkeypatch.setattr(Machine, "detect", lambda: machine)
        return {finding.subject: finding for finding in api.doctor(out)}

    return findings


def test_a_missing_compiler_is_named(findings, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    gpu = GpuReport(names=("A", "A"), memory=16 * 10**9, fast_path_fault="it failed")
    found = findings(gpu=gpu)
    assert found["GPU"][1:3] == ("ok", "2 × A, 16 GB")
    assert found["Fast path"].level == "warning" and "no gcc or clang" in found["Fast path"].remedy
    assert "compiler" not in findings(gpu=gpu, clang="true")["Fast path"].remedy


def test_an_unsupported_architecture_gets_its_remedy(findings):
    gpu = GpuReport(fault="CUDA error: no kernel image is available for execution on the device")
    found = findings(gpu=gpu)["GPU"]
    assert found.level == "error" and "CUDA 12 build" in found.remedy


def test_a_gpu_that_torch_does_not_see_is_pointed_out(findings):
    assert findings()["GPU"].level == "ok"
    assert findings(nvidia_smi=nvidia_smi())["GPU"].level == "warning"


def test_folders_that_cannot_hold_results_are_errors(findings, monkeypatch):
    assert findings()["Results"].level != "error"
    Path("file").touch()
    assert "Not a directory" in findings("file/results")["Results"].text

    def no_locks(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.flock", no_locks)
    assert findings()["Results"].level != "error"
    assert sorted(path.name for path in Path().iterdir()) == ["fake programs", "file"]


def test_slurm_is_asked(findings):
    assert findings(sbatch="true", scontrol="exit 1")["Slurm"].level == "warning"
    found = findings(sbatch="true", scontrol=CONFIGURATION)["Slurm"]
    assert found[1:3] == ("ok", "24.11.5 on the cluster ours")


@pytest.mark.slow
def test_the_real_probe_reports_torch_s_own_error(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    fault = check_gpus(1, fast_path=True).fault
    assert any(words in fault for words in ("NVIDIA driver", "No CUDA GPUs", "not compiled with"))


@pytest.mark.slow
def test_the_command_fails_only_on_an_error():
    path = fake_programs(nvidia_smi=nvidia_smi(), scontrol=CONFIGURATION)
    env = fake_gpus(CUDA_VISIBLE_DEVICES="0,1", PATH=path)
    said = hpcgnn("doctor", env=env).stdout
    assert "2 × Stand-in, 16 GB, driver 535.104" in said and "will work" in said
    said = hpcgnn("doctor", env=env | {"FAKE_UNUSABLE": OLD_DRIVER}, code=1).stdout
    assert "driver 535.104; torch cannot use it" in said and "580 or later" in said
    assert not Path("results").exists()
