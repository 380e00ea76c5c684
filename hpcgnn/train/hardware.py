"""The device, precision and threads that a run really gets."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def choose_precision(asked: str, device: torch.device) -> str:
    """`auto` is bf16 only where the hardware multiplies faster in it than in fp32."""
    if asked != "auto":
        return asked
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    # Intel's AVX-512 has bf16 instructions too, but they multiply more slowly than its fp32 ones.
    cpu = torch.cpu.get_capabilities()
    needed = "avx512_bf16" if "AMD" in cpu.get("cpu_name", "") else "amx_bf16"
    return "bf16" if cpu.get(needed) else "fp32"


@contextmanager
def tuned_process(threads: int | None) -> Iterator[None]:
    """Set the process up for training, and hand its memory back afterwards."""
    earlier_threads = torch.get_num_threads()
    torch.set_num_threads(threads or earlier_threads)
    # Adam's averages for dead units decay into denormals, which many processors handle slowly.
    torch.set_flush_denormal(True)
    try:
        with _reusing_memory():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(earlier_threads)
        torch.cuda.empty_cache()  # the GPU's next run may be another process's


def hand_back_large_tensors() -> None:
    """Where memory is short, the gaps that reuse leaves among them would cost too much."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 65536)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.malloc_trim(0)


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """glibc maps each large tensor afresh, and every epoch would fault its pages in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        libc.malloc_trim(0)
