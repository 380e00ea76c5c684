"""Helpers for tests that use a mirror, the command line or a store."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import psutil
import pytest

from hpcgnn import api
from hpcgnn.api.training import run_launch
from hpcgnn.claims import Claims
from hpcgnn.cluster.events import ignore
from hpcgnn.cluster.sharing import SharedWork
from hpcgnn.store.layout import Store

TINY = "generated:nodes=200:features=60:classes=3:density=0.1"
BRIEF = {"hidden": [8, 8], "head_hidden": 8, "epochs": 5, "lr": 0.01}
BRIEF_OPTIONS = [word for key, value in BRIEF.items() for word in ("--set", f"{key}={value}")]

_LOOPBACK_ONLY = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sealed"]


@cache
def can_seal():
    try:
        return subprocess.run([*_LOOPBACK_ONLY, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def needs(*programs, namespaces=False):
    """CI provides these, so there a lack of one is a failure."""
    lacking = [program for program in programs if not shutil.which(program)]
    lacking += ["the right to make namespaces"] if namespaces and not can_seal() else []
    reason = f"needs {', '.join(lacking)}"
    return pytest.mark.skipif(bool(lacking) and not os.environ.get("CI"), reason=reason)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def run_files(folder="results"):
    return {path: path.stat().st_mtime_ns for path in Path(folder, "runs").glob("*")}


def addresses_in(trace):
    """Those that strace saw in use. Ray finds free ports by binding port 0, and never listens."""
    used = "\n".join(line for line in trace.splitlines() if "port=htons(0)" not in line)
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', used)
    return {address.removeprefix("::ffff:") for address in found}


def start(*arguments, under=(), program=(sys.executable, "-m", "hpcgnn"), env=None, sealed=True):
    """Start the CLI, with no network but its own loopback wherever that can be arranged."""
    prefix = _LOOPBACK_ONLY if sealed and can_seal() else []
    return subprocess.Popen(
        [*prefix, *under, *program, *map(str, arguments)],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, code=0):
    try:
        stdout, stderr = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == code, stdout + stderr
    assert "Traceback" not in stderr
    return subprocess.CompletedProcess(process.args, code, stdout, stderr)


def hpcgnn(*arguments, code=0, **options):
    return finish(start(*arguments, **options), code)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def launch_here(grid_text, on_event=ignore, **options):
    """A launch in this process, one run at a time: all of it but Ray."""
    Path("grid.toml").write_text(grid_text)
    return run_launch(api.plan("grid.toml", **options), on_event, None)


def own_store():
    """What a schedule needs of a store that no other launch works on."""
    store = Store.at(tempfile.mkdtemp(dir="."))
    return SharedWork(store, Claims(store.root))


def stored_runs(folder="results"):
    return pl.read_parquet(f"{folder}/runs/**/*.parquet").sort("dataset", "model", "seed", "run_id")


@contextmanager
def serving(folder, tls=None):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


class Clock:
    """Moves only when a test sets it."""

    def __init__(self, now=0.0):
        self.now = now

    def __call__(self):
        return self.now
