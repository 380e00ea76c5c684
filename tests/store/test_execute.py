from dataclasses import replace
from pathlib import Path

import pytest
import torch

from hpcgnn import api, execute
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import NETWORKS
from hpcgnn.store.layout import Store
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.train.loop import fit
from hpcgnn.train.result import Suspended
from tests.slurm.conftest import science
from tests.support import BRIEF, TINY, launch_here, stored_runs

SETTINGS = BRIEF | {"epochs": 40, "patience": 12, "threads": 1}


@pytest.fixture
def run(data):
    def run(out, model="gcn", on_epoch=None, saves=1e9, **changes):
        """The outcome, and the epochs that were trained but for the last."""
        request, epochs = RunRequest(RunSpec.of(data.find(TINY), model, 0, SETTINGS | changes)), []
        env = replace(RunEnvironment(Store.at(out), data), seconds_between_saves=saves)

        def watch(epoch):
            epochs.append(epoch)
            return on_epoch and on_epoch(epoch)

        return execute.execute(request, env, watch), epochs

    return run


@pytest.mark.parametrize("model", NETWORKS)
@pytest.mark.parametrize(
    "changes",
    [
        {"precision": "bf16"},
        {"precision": "fp32", "dropout": 0.3, "norm": "batch", "residual": True},
    ],
)
def test_a_continued_run_equals_an_uninterrupted_one(run, model, changes):
    _, all_epochs = run("whole", model, **changes)
    assert run("parts", model, lambda epoch: epoch == 1, **changes) == (Suspended(1), [1])
    assert run("parts", model, lambda epoch: epoch == 9, **changes)[1] == all_epochs[1:9]
    assert run("parts", model, **changes)[1] == all_epochs[9:]
    assert science("parts").equals(science("whole"))
    assert not list(Path("parts/artifacts").iterdir())


@pytest.mark.parametrize(("is_damaged", "first_epoch"), [(False, 7), (True, 1)])
def test_a_killed_run_goes_on_from_its_last_whole_save(run, is_damaged, first_epoch):
    def die(epoch):
        if epoch == 7:
            raise KeyboardInterrupt

    run("whole")
    with pytest.raises(KeyboardInterrupt):
        run("parts", on_epoch=die, saves=0)
    (state,) = Path("parts/artifacts").iterdir()
    if is_damaged:
        content = state.read_bytes()
        state.write_bytes(content[:600] + bytes(50) + content[650:])
    assert run("parts")[1][0] == first_epoch
    assert science("parts").equals(science("whole"))


def test_interrupted_trees_begin_again_and_end_the_same(run):
    _, all_epochs = run("whole", "trees")
    assert run("parts", "trees", lambda epoch: epoch == 9)[0] == Suspended(9)
    assert run("parts", "trees")[1] == all_epochs
    assert science("parts").equals(science("whole"))


def test_a_run_that_was_finished_meanwhile_is_not_trained(run):
    outcome, _ = run("results")
    assert run("results") == (outcome, [])


@pytest.mark.parametrize("failures", [1, 2])
def test_a_run_out_of_memory_gets_one_more_try(monkeypatch, failures):
    attempts = []

    def hungry_fit(*args, **kwargs):
        attempts.append(1)
        if len(attempts) <= failures:
            torch.empty(1 << 55)
        return fit(*args, **kwargs)

    monkeypatch.setattr(execute, "fit", hungry_fit)
    ended = launch_here(f'datasets = ["{TINY}"]\nmodels = ["gcn"]', settings=BRIEF)
    assert (len(attempts), ended.is_complete) == (2, failures == 1)
    assert [failure.kind for failure in ended.contents.failures.values()] == ["memory"] * (
        failures - 1
    )


def test_a_study_that_cannot_be_saved_costs_no_other_run(monkeypatch):
    def full(*_):
        raise HpcgnnError("No space left on device.")

    monkeypatch.setattr("hpcgnn.search.trials.write_study", full)
    events = []
    options = {"datasets": [TINY], "models": ["gcn"], "seeds": [0], "settings": BRIEF}
    grid = '[[experiments]]\nname = "a"\n[[experiments]]\nname = "b"\nsearch.space.dropout = [0.1]'
    assert not launch_here(grid, on_event=events.append, **options).is_complete
    assert "halted. No space left" in str(events)
    assert len(stored_runs()) == api.status().contents.tally(stored_runs()["run_id"]).done == 1
