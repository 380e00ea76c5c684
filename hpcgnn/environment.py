"""What a site can change through the environment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from hpcgnn.errors import HpcgnnError

_FAST_PATH = "HPCGNN_FAST_PATH"


def seconds_to_start() -> float:
    """How long to wait for Ray and its nodes to come up, or for lost ones to return."""
    return _number("HPCGNN_START_SECONDS", 300, "seconds")


def seconds_between_saves() -> float:
    """How often a run in progress saves its state."""
    return _number("HPCGNN_SAVE_SECONDS", 300, "seconds")


def seconds_to_expire() -> float:
    """How long a launch may be silent before others take over what it has claimed."""
    if not (seconds := _number("HPCGNN_CLAIM_SECONDS", 120, "seconds")):
        raise HpcgnnError("HPCGNN_CLAIM_SECONDS must be more than 0.")
    return seconds


def stated_gpu_memory() -> int:
    """Bytes to plan with on each GPU in place of what it reports, or 0."""
    return int(_number("HPCGNN_GPU_GB", 0, "gigabytes") * 1e9)


def may_share_gpus() -> bool:
    return _switch("HPCGNN_SHARE_GPUS")


def always_in_blocks() -> bool:
    """Whether large runs recompute their activations even where those would fit."""
    return _switch("HPCGNN_BLOCKS", default="0")


def may_use_fast_path() -> bool:
    """Whether GPUs may run the Triton kernels and replay epochs, or only plain torch operations."""
    return _switch(_FAST_PATH)


@contextmanager
def fast_path_set(is_on: bool) -> Iterator[None]:
    earlier = os.environ.get(_FAST_PATH, "")
    os.environ[_FAST_PATH] = str(int(is_on))
    try:
        yield
    finally:
        os.environ[_FAST_PATH] = earlier


def _switch(name: str, default: str = "1") -> bool:
    text = os.environ.get(name) or default
    if text not in ("0", "1"):
        raise HpcgnnError(f"{name} must be 0 or 1, not {text!r}.")
    return text == "1"


def _number(name: str, default: float, unit: str) -> float:
    text = os.environ.get(name) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise HpcgnnError(f"{name} must be a number of {unit}, not {text!r}.")
    return float(text)
