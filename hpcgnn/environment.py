"""Durations that a site can change through the environment."""

import os

from hpcgnn.errors import HpcgnnError


def seconds_to_start() -> float:
    """How long to wait for Ray and its nodes to come up, or for lost ones to return."""
    return _seconds("HPCGNN_START_SECONDS", 300)


def seconds_between_saves() -> float:
    """How often a run in progress saves its state."""
    return _seconds("HPCGNN_SAVE_SECONDS", 300)


def _seconds(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise HpcgnnError(f"{name} must be a number of seconds, not {text!r}.")
    return float(text)
