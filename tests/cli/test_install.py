import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import hpcgnn, stored_runs

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_wheel_runs_the_demo_from_any_folder(tmp_path):
    source = tmp_path / "source"
    for name in ("hpcgnn", "slurm", "tuning"):
        shutil.copytree(CHECKOUT / name, source / name)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", source], check=True)
    shutil.rmtree(source)

    # A new environment that borrows this one's libraries, but not its editable hpcgnn.
    venv.create("env")
    python, (wheel,) = tmp_path / "env/bin/python", tmp_path.glob("*.whl")
    subprocess.run([*pip, "--python", python, "install", *offline, wheel], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    subprocess.run([python, "-c", "import torch_geometric.nn"], check=True)

    program = [tmp_path / "env/bin/hpcgnn"]
    hpcgnn("launch", "--grid", "demo", "--out", "my [results]", program=program)
    assert "Best result" in hpcgnn("report", "my [results]", program=program).stdout
    command = hpcgnn("launch", "--grid", "demo", "--slurm", "--dry-run", program=program).stdout
    (script,) = (
        Path(word) for word in shlex.split(command.splitlines()[-1]) if word.endswith(".sh")
    )
    assert script.is_relative_to(packages)
    assert script.read_text() == (CHECKOUT / "slurm/ray_cluster.sh").read_text()
    Path("my [results]").rename("results")
    assert len(stored_runs()) == 24
    assert stored_runs()["test_accuracy"].min() > 0.4
