"""The script's one step gets all that the job has. A stand-in for hpcgnn spares us Ray."""

import re
from pathlib import Path

import pytest

from tests.slurm.cluster import SCRIPT, needs_slurm
from tests.slurm.test_jobs import GRID, log_of, wrapper
from tests.support import wait_for

pytestmark = [pytest.mark.slow, needs_slurm]

STAND_IN = r"""
[[ $1 == node ]] || { echo "requeue $HPCGNN_REQUEUE at $HPCGNN_SUBMIT_TIME" >&2; exit "${CODE-0}"; }
cat >/dev/null
gpus=${CUDA_VISIBLE_DEVICES-}
megabytes=$(sed -n "s/^$SLURMD_NODENAME=//p" <<<"$HPCGNN_MEGABYTES")
echo "got $SLURM_CPUS_ON_NODE ${megabytes} $(wc -w <<<"${gpus//,/ }")"
"""


def shares(slurm, job, log=None):
    """The cores, megabytes and GPUs that the step has on each node."""
    ending = slurm.ending(job)
    text = Path(log).read_text() if log else log_of(job)
    assert ending == "COMPLETED", text
    return sorted(tuple(map(int, found)) for found in re.findall(r"got (\d+) (\d+) (\d+)", text))


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ("-N2 --ntasks-per-node=4 -c2", [(8, 16000, 0)] * 2),
        ("-N2 -n9 --mem=1000", [(1, 1000, 0), (8, 1000, 0)]),
        ("-N1 --exclusive --mem=0 --gres=gpu:2", [(8, 16000, 2)]),
        ("-N1 --gres=gpu:2 --cpus-per-gpu=3 --mem-per-gpu=700", [(6, 1400, 2)]),
        ("-N1 -n2 -c3 --gpus-per-task=1 --mem-per-cpu=100", [(6, 600, 2)]),
        ("-N2 -n3 -c3 --gpus-per-task=1", [(3, 6000, 1), (6, 12000, 2)]),
        ("-N1 --gpus=2 --ntasks-per-gpu=2 --mem=500", [(4, 500, 2)]),
        ("-N2 --gpus-per-node=2 -c2 --gpu-bind=map_gpu:0 --hint=nomultithread", [(2, 4000, 2)] * 2),
    ],
)
def test_the_step_gets_the_whole_allocation_however_it_was_asked_for(slurm, size, expected):
    assert shares(slurm, slurm.sbatch(size=size.split(), env=wrapper(STAND_IN))) == expected


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        ("--mem=300 -c3 -n1 --gpus-per-task=1", "-N2 --ntasks-per-node=2", [(2, 4000, 0)] * 2),
        ("--mem-per-cpu=300 -n2 -c1", "-N1 -c4 --mem=900 --gres=gpu:2", [(4, 900, 2)]),
    ],
)
def test_a_job_submitted_from_inside_another_takes_nothing_from_it(slurm, outer, inner, expected):
    once = ["bash", "-c", '[[ $SLURM_PROCID != 0 ]] || exec "$@"', "once"]
    submit = [*once, "sbatch", "--parsable", *inner.split(), SCRIPT]
    job = slurm.run("salloc", "--quiet", *outer.split(), "srun", *submit, env=wrapper(STAND_IN))
    assert shares(slurm, job) == expected


@pytest.mark.parametrize(
    ("options", "expected", "said"),
    [
        (["--gpus", 2], (8, 16000, 2), "asks for 8 cores"),
        (["--gpus", 2, "--sbatch=--mem-per-cpu=4000"], (4, 16000, 2), "asks for 4"),
        (["--gpus", 1, "--sbatch=--ntasks-per-gpu=2"], (2, 4000, 1), ""),
    ],
)
def test_a_job_without_cpus_gets_cores_for_its_gpus(slurm, options, expected, said):
    submitted = slurm.hpcgnn("launch", *GRID, "--slurm", *options, env=wrapper(STAND_IN))
    job, log = re.search(r"job (\d+). Its log is (.+)", submitted.stdout).groups()
    assert shares(slurm, job, log) == [expected]
    assert said in submitted.stderr


def test_the_tasks_of_an_array_have_one_submit_time(slurm):
    slurm.sbatch(size=["--array=0-2"], env=wrapper(STAND_IN))
    wait_for(lambda: not slurm.run("squeue", "--noheader"))
    logs = [path.read_text() for path in Path().glob("hpcgnn-*.log")]
    assert ["got 1 2000 0" in log for log in logs] == [True] * 3
    assert len({re.search(r"requeue 1 at (20\S+)", log)[1] for log in logs}) == 1


def test_a_refused_requeue_is_reported(slurm):
    job = slurm.sbatch(size=["--no-requeue"], env=wrapper(STAND_IN) | {"CODE": "75"})
    assert slurm.ending(job) == "FAILED"
    assert "requeue 0" in log_of(job) and "Slurm refused to requeue" in log_of(job)


def test_an_image_does_not_get_the_host_s_python_path(slurm):
    image = Path(wrapper('echo "path ${PYTHONPATH-none}" >&2')["HPCGNN"]).rename("hpcgnn.sif")
    job = slurm.sbatch(size=[], env={"HPCGNN": str(image.absolute()), "PYTHONPATH": "/host"})
    assert slurm.ending(job) == "COMPLETED"
    assert re.findall("path (.*)", log_of(job)) == ["none"] * 2
