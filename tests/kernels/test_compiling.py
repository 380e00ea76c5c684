"""The Triton kernels compile for real GPUs, which takes no GPU."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# These have one number an edge or a weight, and no rows of channels.
WITHOUT_ROWS = {"_edge_softmax", "_softmax_backward", "_gathered_sums", "_drop_entries"}
WITHOUT_ROWS |= {"_adam_step", "_copy_if"}


def launched_kernels():
    sources = (path.read_text() for path in ROOT.glob("hpcgnn/kernels/*_triton.py"))
    code = "\n".join(sources)
    defined = set(re.findall(r"@triton\.jit.*?\ndef (\w+)", code, re.DOTALL))
    return {name for name in defined if not re.search(rf"(?<!def )\b{name}\(", code)}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [80, 90])
def test_every_triton_kernel_compiles_once_for_a_whole_width_search(architecture, tmp_path):
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.kernels.compiling", str(architecture)]
    report = json.loads(subprocess.check_output(command, cwd=ROOT, env=env))
    assert {name for name, _ in report["ptx"]} == launched_kernels()
    assert report["has_binaries"]
    assert report["compiled_later"] == []
    for name, ptx in report["ptx"]:
        assert f".target sm_{architecture}" in ptx
        assert not re.search(r"\b(atom|red)\.", ptx), f"{name} has atomics"
        if name not in WITHOUT_ROWS:
            assert "ld.global.v4.b32" in ptx, f"{name} does not load 16 bytes at a time"
            # A sparse matrix's values are the only two-byte numbers that stand alone.
            assert ptx.count("ld.global.b16") <= (8 if name == "_product" else 0), name
