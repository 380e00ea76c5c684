import re
from pathlib import Path

import psutil
import pytest

from tests.cli.test_launch import SLOW_LAUNCH
from tests.support import addresses_in, finish, is_alive, needs, run_files, start, wait_for

GUARDS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


@needs("strace", namespaces=True)
@pytest.mark.slow
def test_ray_stays_on_loopback_behind_its_own_token(tmp_path):
    # The test's own guards stay up, spelt differently so that hpcgnn's can be told from them.
    home, long_temp = tmp_path / "home", tmp_path / ("t" * 60)
    home.mkdir()
    long_temp.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    outer = {
        "HOME": str(home),
        "TMPDIR": str(long_temp),
        "RAY_USAGE_STATS_ENABLED": "00",
        "RAY_USAGE_STATS_REPORT_URL": "outer-disabled",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "false",
        "RAY_AUTH_MODE": "disabled",
    }
    calls = "trace=connect,bind,sendto,openat"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", calls, "-o", "trace"]
    process = start(*SLOW_LAUNCH, "--seeds", "0-3", under=strace, env=outer)
    wait_for(run_files)
    family = psutil.Process(process.pid).children(recursive=True)
    daemons = [p.environ() for p in family if is_alive(p) and p.name() in ("gcs_server", "raylet")]
    token = Path(daemons[0]["RAY_AUTH_TOKEN_PATH"])
    assert (token.stat().st_mode & 0o777, token.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert daemons[0]["HOME"] == str(token.parent)
    assert (token.parent / "ray_bootstrap_config.yaml").exists()
    finish(process)

    assert [{name: daemon[name] for name in GUARDS} for daemon in daemons] == [GUARDS, GUARDS]
    trace = Path("trace").read_text()
    # Only the daemon that asks the cloud's metadata services reads this file, and it is not run.
    assert '/dashboard/agent.py"' in trace
    assert not re.search(r'/ray_bootstrap_config.yaml", O_RDONLY|/dashboard/dashboard\.py"', trace)
    assert addresses_in(trace) - {"::1"} == {"127.0.0.1"}
    assert not any(map(is_alive, family))
    assert not token.parent.exists()
    assert [path.name for path in home.iterdir()] == ["ray_bootstrap_config.yaml"]
    assert not list(long_temp.iterdir())
