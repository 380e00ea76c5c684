"""An epoch is recorded and replayed on the CPU, as a CUDA graph would be."""

import numpy as np
import pytest
import torch

from hpcgnn.kernels.dropout import DropoutKeys
from hpcgnn.kernels.fast_path import PLAIN, FastPath
from hpcgnn.registry import NETWORKS
from hpcgnn.train import replay, trainer
from hpcgnn.train.result import Diverged, Pruned
from tests.train import recording
from tests.train.replays import (
    assert_identical,
    assert_replay_changes_nothing,
    assert_resuming_changes_nothing,
    each_replay_case,
    fit_with,
    key_from_the_host,
)

CPU = torch.device("cpu")
REPLAYED = PLAIN._replace(replay=True)


@pytest.fixture(autouse=True)
def captures(monkeypatch):
    made = []

    def capture(*phases):
        made.append(phases)
        return recording.capture(*phases)

    monkeypatch.setattr(replay, "capture", capture)
    monkeypatch.setattr(trainer, "_SECONDS_BETWEEN_LOOKS", 1e6)
    return made


@each_replay_case
def test_replay_equals_ordinary_training(model, changes, captures):
    result = assert_replay_changes_nothing(REPLAYED, CPU, model, changes)
    assert result.epochs_run == min(result.best_epoch + 6, 60)
    assert len(captures) == 1


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU tests replay for real")
@pytest.mark.parametrize("model", NETWORKS)
def test_replay_of_triton_launches_equals_ordinary_training(model):
    changes = {"hidden": (10, 12), "norm": "batch", "epochs": 3, "input_dropout": 0}
    assert_replay_changes_nothing(FastPath(), CPU, model, changes)


def test_replay_is_caught_with_a_dropout_key_on_the_host(monkeypatch):
    monkeypatch.setattr(DropoutKeys, "of", key_from_the_host())
    with pytest.raises(AssertionError, match="curves differ"):
        assert_replay_changes_nothing(REPLAYED, CPU, "gcn", {})


@pytest.mark.parametrize("read", [float, lambda x: x.tolist(), torch.nonzero])
def test_replay_refuses_an_epoch_that_reads_from_the_device(read):
    with pytest.raises(AssertionError, match="host"):
        recording.capture(lambda: read(torch.ones(())))


@pytest.mark.parametrize("changes", [{"norm": "batch"}, {"input_dropout": 0, "precision": "bf16"}])
def test_replay_resumes_exactly(changes):
    assert_resuming_changes_nothing(REPLAYED, CPU, "gen", changes)


def test_replay_runs_on_past_the_epochs_that_the_device_holds(monkeypatch):
    changes = {"patience": None, "epochs": 20}
    expected = fit_with(PLAIN, CPU, "gcn", changes)
    monkeypatch.setattr(trainer, "_WINDOW", 3)
    assert_identical(fit_with(REPLAYED, CPU, "gcn", changes), expected)


def test_replay_prunes_at_the_same_epoch():
    options = {"prune_thresholds": {5: 0.0, 13: 1.1, 17: 1.1}}
    ordinary, replayed = (
        fit_with(parts, CPU, "gcn", {"patience": None}, **options) for parts in (PLAIN, REPLAYED)
    )
    assert isinstance(replayed, Pruned)
    assert (replayed.steps, replayed.epochs_run) == (ordinary.steps, 13)


def test_replay_names_the_epoch_that_diverged():
    messages = []
    for parts in (PLAIN, REPLAYED):
        with pytest.raises(Diverged) as raised:
            fit_with(parts, CPU, "gcn", {"lr": 6e6, "patience": None})
        messages.append(str(raised.value))
    assert messages[0] == messages[1]
    assert int(messages[0].split()[-1]) > 2


def test_dropout_keys_are_those_of_earlier_releases():
    keys = DropoutKeys(7, torch.tensor([2]), rows=4)
    keys.prepare(range(10, 13))
    expected = np.random.SeedSequence([7, 12, 3]).generate_state(1, np.uint64)[0] >> 1
    assert keys.of(3).tolist() == [expected]
