"""Whether hpcgnn will work on this machine and, where it will not, what to do."""

import os
import platform
import shutil
import sysconfig
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from hpcgnn import __version__
from hpcgnn.cluster import slurm
from hpcgnn.cluster.events import ignore
from hpcgnn.cluster.gpu_check import ask_nvidia_smi, check_gpus
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.starts import LocalCluster
from hpcgnn.cluster.supervisor import RayFailed, run_with_ray
from hpcgnn.data.cache import DataCache
from hpcgnn.environment import may_use_fast_path
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path
from hpcgnn.words import counted

_LITTLE_DISK = 1e9
_LOCAL_FILE_SYSTEMS = {"btrfs", "ext3", "ext4", "overlay", "tmpfs", "xfs", "zfs"}


class Finding(NamedTuple):
    subject: str
    level: Literal["ok", "warning", "error"]
    """After an error, launches will fail. After a warning, they work, but less well."""
    text: str
    remedy: str = ""


def doctor(out: Path | str = "results") -> Iterator[Finding]:
    """Try each thing that a launch needs, and yield what was found. It leaves no files behind."""
    machine = Machine.detect()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "torch-geometric", "ray"))
    yield Finding(
        "Python", "ok", f"{platform.python_version()}, with hpcgnn {__version__}, {libraries}"
    )
    size = f"{counted(machine.cpus, 'core')} and {machine.memory / 1e9:.0f} GB of free memory"
    yield Finding("Machine", "ok", size)
    yield from _gpus(machine) if machine.gpus else [_why_no_gpu()]
    yield _ray(machine)
    has_slurm = shutil.which("sbatch") is not None
    yield _folder("Results", user_path(out), "--out", has_slurm)
    yield _folder("Datasets", DataCache.default().root, "HPCGNN_DATA", has_slurm)
    yield _slurm() if has_slurm else Finding("Slurm", "ok", "not installed, so launches are local")


def _gpus(machine: Machine) -> Iterator[Finding]:
    report = check_gpus(machine.gpus, fast_path=may_use_fast_path())
    drivers = [f"driver {driver}" for (driver,) in ask_nvidia_smi("driver_version")[:1]]
    if report.fault:
        text = "; ".join([*drivers, f"torch cannot use it: {report.fault}"])
        yield Finding("GPU", "error", text, report.remedy)
        return
    kinds = [f"{report.names.count(name)} × {name}" for name in dict.fromkeys(report.names)]
    mode = ["exclusive mode, so one run each"] if report.is_exclusive else []
    memory = f"{report.memory / 1e9:.0f} GB"
    yield Finding("GPU", "ok", ", ".join([*kinds, memory, *drivers, *mode]))

    if not may_use_fast_path():
        yield Finding("Fast path", "ok", "switched off by HPCGNN_FAST_PATH=0")
    elif report.fast_path_fault:
        remedy = f"Runs will use plain torch operations. {_compiler_remedy()}".strip()
        yield Finding("Fast path", "warning", report.fast_path_fault, remedy)
    else:
        yield Finding("Fast path", "ok", "every kernel and a replayed epoch agree with plain torch")


def _compiler_remedy() -> str:
    """Triton builds a C module the first time that it runs on a machine."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return (
            f"Triton needs a C compiler, and there is no {' or '.join(compilers)} here. "
            "Install one, load its module, or name it in CC."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Triton needs Python's headers. Install them, as with python3.14-dev."
    return ""


def _why_no_gpu() -> Finding:
    if not (present := ask_nvidia_smi("name")):
        if os.access("/dev/kfd", os.F_OK) and "rocm" not in version("torch"):
            remedy = "To train on it, install torch's ROCm build."
            return Finding("GPU", "warning", "this machine has an AMD GPU", remedy)
        return Finding("GPU", "ok", "none, so runs on this machine use the CPU")
    if version("torch").endswith("+cpu"):
        remedy = "This is torch's CPU build. Install a CUDA build."
    elif "SLURM_JOB_ID" in os.environ:
        remedy = "This Slurm job has none. Ask for some with --gpus."
    else:
        remedy = "Check CUDA_VISIBLE_DEVICES, and in a container, --gpus or --nv."
    return Finding("GPU", "warning", f"torch does not see this machine's {present[0][0]}", remedy)


def _ray(machine: Machine) -> Finding:
    try:
        run_with_ray(LocalCluster(machine=machine), None, ignore)
    except RayFailed as error:
        return Finding("Ray", "error", str(error), "A launch with --verbose shows Ray's output.")
    except HpcgnnError as error:
        return Finding("Ray", "error", "cannot start", str(error))
    return Finding("Ray", "ok", "starts")


def _folder(subject: str, folder: Path, option: str, has_slurm: bool) -> Finding:
    existing = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    elsewhere = f"Choose another folder with {option}."
    try:
        with tempfile.NamedTemporaryFile(dir=existing, prefix=".hpcgnn-") as file:
            os.write(file.fileno(), b"test")
            os.fsync(file.fileno())
    except OSError as error:
        return Finding(subject, "error", f"cannot write in {existing}: {error.strerror}", elsewhere)
    kind, free = _file_system(existing), shutil.disk_usage(existing).free
    text = f"{folder} is on {kind}, with {free / 1e9:,.1f} GB free"
    if free < _LITTLE_DISK:
        return Finding(subject, "warning", text, f"That may not be enough. {elsewhere}")
    if has_slurm and kind in _LOCAL_FILE_SYSTEMS:
        remedy = (
            f"Unless this machine exports it, other Slurm nodes cannot see it. For a job, put "
            f"{option} on a shared file system."
        )
        return Finding(subject, "warning", text, remedy)
    return Finding(subject, "ok", text)


def _file_system(path: Path) -> str:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = path.resolve()
    return next((mounts[p] for p in (real, *real.parents) if p in mounts), "an unknown file system")


def _slurm() -> Finding:
    if (settings := slurm.configuration()) is None:
        remedy = "Local launches work. For --slurm, use a login node, or try `scontrol ping`."
        return Finding("Slurm", "warning", "installed, but no controller answers", remedy)
    text = f"{settings.get('SLURM_VERSION')} on the cluster {settings.get('ClusterName')}"
    return Finding("Slurm", "ok", text)
