import os
import tarfile
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from hpcgnn.data.cache import DataCache
from hpcgnn.data.generate import Recipe, generate
from tests.support import serving

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")
torch.set_num_threads(1)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """A cache of the test's own, and an empty mirror so that upstream is never contacted."""
    monkeypatch.setenv("HPCGNN_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("HPCGNN_MIRROR", str(tmp_path / "no mirror"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    return DataCache.default()


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"the real graphs are not in {REAL_DATA}")
    return REAL_DATA


@pytest.fixture(scope="session")
def upstream_files(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    with tarfile.open(real_data / "upstream.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for file in (real_data / "heterophilous").iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    return folder


@pytest.fixture
def mirror(upstream_files, monkeypatch):
    """The upstream files on loopback. Yields the paths that were asked for."""
    with serving(upstream_files) as (address, requests):
        monkeypatch.setenv("HPCGNN_MIRROR", address)
        yield requests


@pytest.fixture(scope="session")
def small_graph():
    return generate(Recipe(nodes=200, features=60, classes=3, density=0.1))
