"""The cores, memory and GPUs that this process may really use."""

import os
import warnings
from dataclasses import dataclass
from importlib.metadata import version
from typing import Self

import psutil

from hpcgnn import cgroups
from hpcgnn.environment import stated_gpu_memory
from hpcgnn.errors import HpcgnnError

RUNS_A_GPU = 4
"""How many small runs share one."""

_MOST_USEFUL_THREADS = 16
DEVICE_VARIABLES = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}


@dataclass(frozen=True, kw_only=True)
class Machine:
    cpus: int
    memory: int
    """Bytes that are free for the launch."""
    gpus: int = 0
    gpu_memory: int = 0
    """Bytes of its smallest GPU, or 0 where that is not known."""
    has_exclusive_gpus: bool = False
    """Whether they take one process at a time."""
    has_fast_path: bool = True
    name: str = "this machine"
    address: str = "127.0.0.1"

    @property
    def slots(self) -> int:
        """The most runs that can train at once."""
        return min(self.gpus * RUNS_A_GPU or self.cpus, self.cpus)

    def threads_for(self, workers: int) -> int:
        """Each worker's share of the cores, when this many could train at once."""
        return min(self.cpus // min(max(workers, self.gpus, 1), self.slots), _MOST_USEFUL_THREADS)

    @classmethod
    def detect(cls) -> Self:
        process = psutil.Process()
        cpus = len(process.cpu_affinity()) if psutil.LINUX else psutil.cpu_count() or 1
        # Not every Slurm confines a job to what it was given.
        allocated_cpus = _slurm_number("SLURM_CPUS_ON_NODE") or cpus
        megabytes = _allocated_megabytes(allocated_cpus)
        available = psutil.virtual_memory().available
        gpus = _count_gpus()
        return cls(
            cpus=max(1, min([cpus, allocated_cpus, *cgroups.core_limits()])),
            memory=min([available, megabytes << 20 or available, *cgroups.memory_limits()]),
            gpus=gpus,
            gpu_memory=measure_gpu_memory() if gpus else 0,
        )


def measure_gpu_memory() -> int:
    import torch

    with warnings.catch_warnings(action="ignore"):  # the GPU check explains an unusable driver
        devices = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
        sizes = [torch.cuda.get_device_properties(device).total_memory for device in devices]
    return stated_gpu_memory() or min(sizes, default=0)


def _allocated_megabytes(cpus: int) -> int:
    """The batch script lists what each node got. Otherwise it follows from what was asked for."""
    listed = dict(entry.split("=") for entry in os.environ.get("HPCGNN_MEGABYTES", "").split())
    return (
        int(listed.get(os.environ.get("SLURMD_NODENAME", ""), 0))
        or _slurm_number("SLURM_MEM_PER_NODE")
        or _slurm_number("SLURM_MEM_PER_GPU") * _slurm_number("SLURM_GPUS_ON_NODE")
        or _slurm_number("SLURM_MEM_PER_CPU") * cpus
    )


def _slurm_number(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _count_gpus() -> int:
    has_none_allocated = "SLURM_JOB_ID" in os.environ and DEVICE_VARIABLES.isdisjoint(os.environ)
    if has_none_allocated or not _has_gpu_driver() or version("torch").endswith("+cpu"):
        return 0
    try:
        import torch  # seconds that a launch without GPUs need not spend
    except (ImportError, OSError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise HpcgnnError(f"This machine cannot load the training code. {cause}") from error
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count()


def _has_gpu_driver() -> bool:
    """NVIDIA's on Linux, in a container, on Jetson or under WSL, or AMD's."""
    signs = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/nvmap", "/dev/dxg", "/dev/kfd")
    return any(os.access(sign, os.F_OK) for sign in signs)
