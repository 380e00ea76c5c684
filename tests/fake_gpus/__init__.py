"""Stand-ins for GPUs. `sitecustomize.py` lists the faults that they can have."""

import json
import os
from itertools import combinations
from pathlib import Path

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)."


def fake_gpus(**changes):
    """The environment in which the GPUs in CUDA_VISIBLE_DEVICES pass for real ones."""
    log = Path("gpus.jsonl").absolute()
    fakes = {"PYTHONPATH": str(Path(__file__).parent), "FAKE_GPU_LOG": str(log)}
    return fakes | {"HPCGNN_GPU_GB": "16"} | changes


def fake_programs(**scripts):
    """A PATH that starts with these shell scripts. `a_b` is installed as `a-b`."""
    (folder := Path("fake programs").absolute()).mkdir(exist_ok=True)
    for name, script in scripts.items():
        (path := folder / name.replace("_", "-")).write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def nvidia_smi(mode="Default"):
    return f"""case $1 in
    *=uuid,compute_mode) printf 'GPU-uuid-0, {mode}\\nGPU-uuid-1, Default\\n';;
    *=driver_version) echo 535.104;;
    *=name) echo Stand-in;;
    esac"""


def uses():
    """What each worker noted about each attempt, in the order of their ends."""
    log = Path("gpus.jsonl")
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def runs_that_shared_a_gpu():
    return [
        (one["run"], other["run"])
        for one, other in combinations(uses(), 2)
        if (one["host"], one["gpu"]) == (other["host"], other["gpu"])
        and max(one["start"], other["start"]) < min(one["end"], other["end"])
    ]
