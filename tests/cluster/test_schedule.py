import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn import api
from hpcgnn.cluster.attempts import ATTEMPTS
from hpcgnn.cluster.events import Progress, ignore
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer
from hpcgnn.cluster.sandbox import sealed_environment
from hpcgnn.cluster.schedule import Schedule
from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.spec import RunSpec
from hpcgnn.store.failures import Failure
from hpcgnn.train.result import Summary
from tests.support import own_store

GB = 1 << 30
DONE = Summary("accuracy", 0.5, 0.5, 0.25, 0.25, 1, 1.0)


def schedule_of(runs, machine, on_event=ignore, **settings):
    specs = [
        RunSpec.of(CATALOGUE[dataset].dataset, model, seed, settings)
        for seed, (dataset, model) in enumerate(runs)
    ]
    machines = machine if isinstance(machine, list) else [machine]
    requests, placer = list(map(RunRequest, specs)), Placer(machines, specs, len(specs))
    return Schedule(
        requests, [], machines=machines, placer=placer, shared=own_store(), on_event=on_event
    )


def test_long_runs_go_first():
    runs = [("cora", "mlp"), ("wikics", "gen"), ("cora", "gcn"), ("cora", "sage")]
    schedule = schedule_of(runs, Machine(cpus=4, memory=100 * GB))
    assert [attempt.request.spec.model for attempt in iter(schedule.take, None)] == [
        "gen",
        "sage",
        "gcn",
        "mlp",
    ]


@given(
    runs=st.lists(
        st.tuples(st.sampled_from(list(CATALOGUE)), st.sampled_from(["gen", "sage", "mlp"])),
        min_size=1,
    ),
    machine=st.builds(
        Machine, cpus=st.integers(1, 40), memory=st.integers(GB, 40 * GB), gpus=st.integers(0, 2)
    ),
    random=st.randoms(),
)
def test_every_run_is_handed_out_once_within_the_machine(runs, machine, random):
    events, running, seeds = [], [], []
    schedule = schedule_of(runs, machine, events.append)
    while not schedule.is_over:
        running += iter(schedule.take, None)
        assert sum(attempt.request.spec.settings.threads for attempt in running) <= machine.cpus
        assert len(running) <= (machine.gpus or machine.cpus)
        assert (
            len(running) == 1
            or sum(attempt.resources.memory for attempt in running) < machine.memory
        )
        attempt = running.pop(random.randrange(len(running)))
        schedule.end(attempt, DONE)
        seeds.append(attempt.request.spec.seed)
    assert sorted(seeds) == list(range(len(runs)))
    fractions = [event.fraction for event in events if isinstance(event, Progress)]
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "epoch", "fraction"),
    [
        ({}, 100, 0.05),
        ({"patience": 100}, 100, 0.5),
        ({"patience": 100}, 900, 0.9),
        ({"patience": 100}, 2000, 1),
        ({"patience": 100, "epochs": 50}, 25, 0.5),
    ],
)
def test_progress_allows_for_early_stopping(settings, epoch, fraction):
    events = []
    schedule = schedule_of([("cora", "gcn")], Machine(cpus=1, memory=GB), events.append, **settings)
    schedule.advance(schedule.take(), epoch)
    assert events[-1].fraction == pytest.approx(fraction)


def test_a_small_run_fills_the_room_that_a_second_large_one_cannot():
    runs = [("wikics", "gen"), ("wikics", "gen"), ("cora", "mlp")]
    schedule = schedule_of(runs, Machine(cpus=3, memory=8 * GB))
    assert [attempt.request.spec.model for attempt in iter(schedule.take, None)] == ["gen", "mlp"]


def test_a_lost_run_is_retried_a_few_times_and_last_alone():
    schedule = schedule_of([("cora", "sage"), ("cora", "mlp")], Machine(cpus=2, memory=100 * GB))
    attempt, other = schedule.take(), schedule.take()
    lost = Failure(run_id=attempt.request.spec.run_id, run="", kind="lost", cause="")
    for _ in range(ATTEMPTS - 1):
        assert attempt.request.spec.model == "sage"
        schedule.end(attempt, lost)
        attempt = schedule.take()
    assert attempt is None
    schedule.end(other, DONE)
    schedule.end(schedule.take(), lost)
    assert schedule.is_over


def test_more_threads_than_cores_are_refused():
    with pytest.raises(HpcgnnError, match=r"threads=9999, but only \d+ cores"):
        api.train("generated", "gcn", settings={"threads": 9999})


def test_runs_spread_over_machines_and_a_large_one_waits_for_the_large_machine():
    small, large = (Machine(cpus=2, memory=size * GB, name=f"{size}") for size in (3, 8))
    schedule = schedule_of([("wikics", "gen")] * 2 + [("cora", "mlp")] * 2, [small, large])
    placed = [
        (attempt.request.spec.model, *attempt.placement) for attempt in iter(schedule.take, None)
    ]
    assert placed == [("gen", large), ("mlp", small), ("mlp", small)]
    assert not schedule.is_stranded


def test_a_schedule_without_machines_is_stranded_and_a_stopped_one_is_over():
    schedule = schedule_of([("cora", "mlp")] * 2, Machine(cpus=1, memory=GB))
    schedule.end(schedule.take(), DONE)
    schedule.machines = []
    assert (schedule.take(), schedule.is_stranded, schedule.is_over) == (None, True, False)
    schedule.is_stopping = True
    assert schedule.is_over


def test_a_slurm_allocation_bounds_the_machine(monkeypatch):
    for name, value in {"JOB_ID": "1", "CPUS_ON_NODE": "1", "MEM_PER_CPU": "300"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("hpcgnn.cluster.machine.version", lambda _: "2.13.0+cu130")
    monkeypatch.setattr("hpcgnn.cluster.machine._has_gpu_driver", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    assert Machine.detect() == Machine(cpus=1, memory=300 << 20, gpus=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    assert Machine.detect().gpus == 2


@pytest.mark.parametrize("variable", ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"])
def test_amd_s_variables_show_that_a_job_has_gpus(monkeypatch, variable):
    monkeypatch.setattr("os.environ", {"SLURM_JOB_ID": "1", variable: "2,3"})
    monkeypatch.setattr("hpcgnn.cluster.machine.version", lambda _: "2.16.0+rocm7.2")
    monkeypatch.setattr("hpcgnn.cluster.machine._has_gpu_driver", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    assert Machine.detect().gpus == 2


def test_ray_understands_the_amd_gpus_that_slurm_gave(monkeypatch, tmp_path):
    from ray._private.accelerators import AMDGPUAcceleratorManager

    monkeypatch.setattr("os.environ", {"ROCR_VISIBLE_DEVICES": "2,5"})
    monkeypatch.setattr("os.environ", sealed_environment(tmp_path, None))
    assert AMDGPUAcceleratorManager.get_current_process_visible_accelerator_ids() == ["0", "1"]


def test_a_lost_run_waits_for_another_machine_while_there_is_one():
    one, other = (Machine(cpus=1, memory=8 * GB, name=name) for name in "ab")
    schedule = schedule_of([("cora", "sage"), ("cora", "mlp")], [one, other])
    unlucky, lucky = schedule.take(), schedule.take()
    lost = Failure(run_id="", run="", kind="lost", cause="")
    schedule.end(unlucky, lost)
    assert schedule.take() is None
    schedule.end(lucky, DONE)
    again = schedule.take()
    assert again.placement == lucky.placement
    schedule.end(again, lost)
    assert schedule.take() is not None
