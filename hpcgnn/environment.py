"""Amounts that a site can change through the environment."""

import os

from hpcgnn.errors import HpcgnnError


def seconds_to_start() -> float:
    """How long to wait for Ray and its nodes to come up, or for lost ones to return."""
    return _number("HPCGNN_START_SECONDS", 300, "seconds")


def seconds_between_saves() -> float:
    """How often a run in progress saves its state."""
    return _number("HPCGNN_SAVE_SECONDS", 300, "seconds")


def stated_gpu_memory() -> int:
    """Bytes to plan with on each GPU in place of what it reports, or 0."""
    return int(_number("HPCGNN_GPU_GB", 0, "gigabytes") * 1e9)


def _number(name: str, default: float, unit: str) -> float:
    text = os.environ.get(name) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise HpcgnnError(f"{name} must be a number of {unit}, not {text!r}.")
    return float(text)
