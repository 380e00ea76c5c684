import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn import api
from hpcgnn.cluster.events import ignore
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer, find_placement
from hpcgnn.cluster.schedule import Schedule
from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.info import GraphSize
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.spec import RunSpec
from tests.cluster.test_schedule import DONE, GB
from tests.support import hpcgnn, own_store


def run(dataset="cora", model="gcn", seed=0, **changes):
    return RunSpec.of(CATALOGUE[dataset].dataset, model, seed, changes)


def nodes(count=1, gpus=4, size=16, cpus=32):
    shape = {"cpus": cpus, "memory": 200 * GB, "gpus": gpus, "gpu_memory": size * GB}
    return [Machine(**shape, name=str(number)) for number in range(count)]


HUGE = run("corafull", "gen", hidden=[4000] * 4)


def test_small_runs_share_a_gpu_a_large_one_has_its_own_and_a_huge_one_spreads():
    runs = [run(), run("pubmed", "sage"), HUGE]
    small, large, huge = map(Placer(nodes(2, size=14), runs, at_once=100).resources, runs)
    assert (str(small), str(large), huge.gpus) == ("1/4 GPU", "1 GPU", 1)
    each = estimate(HUGE).least_of_each
    assert each(huge.workers) < 13 * GB < each(huge.workers - 1)


def test_activations_are_recomputed_before_more_gpus_are_taken(monkeypatch):
    size = GraphSize(
        nodes=2_449_029, edges=123_718_280, features=100, nonzeros=244_902_900, classes=47
    )
    large = run(model="sage", hidden=[256] * 3, head="none")
    large = replace(large, dataset=replace(large.dataset, size=size))

    def placed(gigabytes):
        return str(Placer(nodes(size=gigabytes), [large], at_once=1).resources(large))

    assert (placed(80), placed(24)) == ("1 GPU", "1 GPU, in blocks")
    assert re.fullmatch(r"[34] GPUs, in blocks", placed(9))
    monkeypatch.setenv("HPCGNN_BLOCKS", "1")
    assert placed(80) == "1 GPU, in blocks"


def test_a_search_is_not_refused_for_the_size_of_a_typical_trial():
    assert Placer(nodes(gpus=2, size=4), [], at_once=2, typical_trials=[HUGE]).shortage(HUGE)


def test_a_gpu_is_not_shared_without_need_without_its_size_or_on_a_last_try():
    assert Placer(nodes(), [], at_once=4).resources(run()).gpus == 1
    assert Placer(nodes(size=0), [], at_once=100).resources(run()).gpus == 1
    assert Placer(nodes(), [], at_once=100).resources(run(), is_last_try=True).gpus == 1


def test_workers_keep_to_one_machine_where_they_can():
    first, second = machines = nodes(2)
    placer = Placer(machines, [], at_once=1)
    one, three, six = (placer.resources(run(workers=count)) for count in (1, 3, 6))
    assert find_placement(three, {first: [one, one], second: [one]}) == [second] * 3
    assert find_placement(six, {first: [one], second: []}) == [second] * 4 + [first] * 2
    assert find_placement(six, {first: [one, one], second: [one]}) == []


@pytest.mark.parametrize(
    ("machines", "asked", "message"),
    [
        (nodes(2), run(workers=9), "workers=9 with threads=1 cannot be placed on 8 GPUs"),
        (nodes(2, gpus=0, size=0), run(workers=3, threads=17), "on 64 cores"),
        (nodes(gpus=2, size=4), HUGE, r"needs about \d+ GB on each of 2 GPUs, which have 4 GB"),
    ],
)
def test_what_can_never_fit_is_refused(machines, asked, message):
    with pytest.raises(HpcgnnError, match=message):
        Placer(machines, [run(), asked], at_once=2)


def test_a_job_too_small_for_its_runs_is_not_submitted():
    planned = api.plan("demo", settings={"workers": 3})
    with pytest.raises(HpcgnnError, match="cannot be placed on 2 GPUs"):
        api.submit(planned, api.Allocation(nodes=2, gpus=1))


@given(
    workers=st.lists(st.integers(1, 6), min_size=1),
    sizes=st.lists(st.tuples(st.integers(2, 9), st.integers(2, 4), st.integers(1, 9)), min_size=3),
    has_gpus=st.booleans(),
    random=st.randoms(),
)
def test_runs_of_any_number_of_workers_all_get_their_turn(workers, sizes, has_gpus, random):
    machines = [
        Machine(
            cpus=c, gpus=g * has_gpus, gpu_memory=16 * GB * has_gpus, memory=m * GB, name=str(n)
        )
        for n, (c, g, m) in enumerate(sizes)
    ]
    runs = [run(seed=seed, workers=count) for seed, count in enumerate(workers)]
    placer = Placer(machines, runs, len(runs))
    schedule = Schedule(
        list(map(RunRequest, runs)),
        [],
        machines=machines,
        placer=placer,
        shared=own_store(),
        on_event=ignore,
    )
    running, ended = [], {}
    while running := running + list(iter(schedule.take, None)):
        for machine in machines:
            load = [
                attempt.resources
                for attempt in running
                for other in attempt.placement
                if other == machine
            ]
            assert sum(resources.threads for resources in load) <= machine.cpus
            assert sum(resources.gpus for resources in load) <= machine.gpus
        attempt = running.pop(random.randrange(len(running)))
        ended[attempt.request.spec.seed] = len(attempt.placement)
        schedule.end(attempt, DONE)
    assert ended == dict(enumerate(workers))


def test_a_dry_run_shows_the_estimates_and_the_placement():
    options = ["--grid", "paper", "--datasets", "pubmed", "--slurm", "--gpus", 2, "--dry-run"]
    shown = hpcgnn("launch", *options, env={"HPCGNN_GPU_GB": "16"}).stdout
    lines = (line.partition(" pubmed ")[2].split() for line in shown.splitlines())
    rows = {words[0]: words[4:] for words in lines if words}
    assert rows["gat"][2:] == ["1/4", "GPU"]
    memory, work, *resources = rows["sage"]
    assert resources == ["1", "GPU"]
    assert float(memory) > float(rows["gat"][0]) > 0 and float(work.replace(",", "")) > 1000


def test_a_gpu_is_not_shared_in_exclusive_mode_or_when_told_not_to(monkeypatch):
    assert Placer(nodes(), [], at_once=100).resources(run()).gpus == 0.25
    exclusive = [replace(machine, has_exclusive_gpus=True) for machine in nodes()]
    assert Placer(exclusive, [], at_once=100).resources(run()).gpus == 1
    monkeypatch.setenv("HPCGNN_SHARE_GPUS", "0")
    assert Placer(nodes(), [], at_once=100).resources(run()).gpus == 1
    monkeypatch.setenv("HPCGNN_SHARE_GPUS", "no")
    with pytest.raises(HpcgnnError, match="HPCGNN_SHARE_GPUS must be 0 or 1"):
        Placer(nodes(), [], at_once=100)
