"""A real Slurm for the tests. Its network is a bridge between its own namespaces, and no more."""

import os
import stat
import subprocess
import sysconfig
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from tests.support import hpcgnn, is_alive, needs, wait_for

SCRIPT = Path(__file__).parents[2] / "slurm/ray_cluster.sh"
PROGRAM = Path(sysconfig.get_path("scripts"), "hpcgnn")
ADDRESSES = {"login": "10.77.0.1", "n1": "10.77.0.11", "n2": "10.77.0.12"}

needs_slurm = needs("slurmd", "slurmctld", "munged", "strace", namespaces=True)

CONFIGURATION = """
ClusterName=test
SlurmctldHost=login(10.77.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName=n1 NodeAddr=10.77.0.11 CPUs=8 RealMemory=16000 Gres=gpu:2
NodeName=n2 NodeAddr=10.77.0.12 CPUs=8 RealMemory=16000 Gres=gpu:2
PartitionName=p Nodes=ALL Default=YES DefMemPerCPU=2000
"""


class Slurm:
    def __init__(self, folder, init):
        self.folder, self._init = folder, init
        self._daemons = {node: wait_for(partial(self._find_daemon, node)) for node in ("n1", "n2")}
        self.temp = folder / "t"
        self.env = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}",
            "TMPDIR": str(self.temp),
            "HPCGNN_CLAIM_SECONDS": "15",
        }

    def enter(self, node=None):
        """The prefix of a command that runs on the login node, or on `node`."""
        target = self._daemons[node] if node else self._init
        return ["nsenter", f"--target={target.pid}", "-n", "-m", "-u", "-p", f"--wd={Path.cwd()}"]

    def run(self, *command, env=None):
        return subprocess.run(
            [*self.enter(), *map(str, command)],
            env=os.environ | self.env | (env or {}),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.strip()

    def hpcgnn(self, *arguments, node=None, env=None, **options):
        place = {"under": self.enter(node), "sealed": False, "env": self.env | (env or {})}
        return hpcgnn(*arguments, **place, **options)

    def sbatch(self, *launch_options, size=("--nodes=2",), env=None):
        return self.run("sbatch", "--parsable", *size, SCRIPT, *launch_options, env=env)

    def state(self, job):
        return self.run("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}")

    def ending(self, job):
        """The state in which the job leaves its nodes."""
        running = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")
        return wait_for(lambda: (state := self.state(job)) not in running and state, seconds=200)

    def processes(self, word="", node=None):
        """Those on the nodes, other than Slurm's own, with `word` in their command line."""
        found = []
        for name in [node] if node else ["n1", "n2"]:
            for process in self._daemons[name].parent().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    is_ours = is_alive(process) and not process.name().startswith("slurm")
                    if is_ours and word in " ".join(process.cmdline()) and not _is_fork(process):
                        found.append(process)
        return found

    def leftovers(self):
        return [*self.processes(), *self.temp.iterdir()]

    def _find_daemon(self, node):
        """Looked up once, since a busy slurmd forks copies of itself that soon end."""
        for process in self._init.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.cmdline() == ["slurmd", "-D", "-N", node] and not _is_fork(process):
                    return process
        return None


def _is_fork(process):
    """A child looks like its parent until it has started its own program."""
    parent = process.parent()
    return parent is not None and parent.cmdline() == process.cmdline()


@contextmanager
def running_slurm():
    with tempfile.TemporaryDirectory(prefix="s", dir="/tmp") as name:
        folder = Path(name)
        for part in ("state", "spool-n1", "spool-n2", "unshared", "t"):
            (folder / part).mkdir()
        for number in range(2):
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1] Flags=nvidia_gpu_env\n")
        hosts = {"localhost": "127.0.0.1"} | ADDRESSES
        (folder / "hosts").write_text("".join(f"{ip} {host}\n" for host, ip in hosts.items()))
        namespaces = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
        holder = subprocess.Popen([*namespaces, "bash", Path(__file__).with_suffix(".sh"), folder])
        try:
            wait_for(lambda: (folder / "n2.pid").exists(), seconds=30)
            slurm = Slurm(folder, psutil.Process(holder.pid).children()[0])
            wait_for(lambda: slurm.run("sinfo", "--noheader", "--format=%D %t") == "2 idle")
            if other := os.environ.get("HPCGNN_TEST_SLURM"):
                slurm.run("cmp", "/usr/sbin/slurmd", f"{other}/usr/sbin/slurmd")
            yield slurm
        finally:
            holder.kill()
            holder.wait()
