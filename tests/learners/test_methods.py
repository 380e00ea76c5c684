"""A method resumes, is pruned and is counted as one run, however many models it fits."""

from dataclasses import replace

import numpy as np
import pytest

from hpcgnn.errors import HpcgnnError
from hpcgnn.task.task import make_task
from hpcgnn.train.loop import fit
from hpcgnn.train.result import Pruned, Suspended, rises, score_at
from hpcgnn.train.settings import Settings

SETTINGS = Settings(hidden=(8, 8), head="none", epochs=6, lr=0.05, dropout=0.3, label_noise=0.2)


class SelfTraining:
    def __init__(self, share=0.5):
        self.share = share

    def fit(self, learner, task):
        first = learner.fit(task).probabilities
        sure = np.argsort(-first.max(axis=1))[: int(self.share * len(first))]
        taught = task.with_training(sure, first[sure].argmax(axis=1))
        learner.fit(replace(taught, split=taught.split._replace(val=sure[:0])), epochs=2)
        return learner.fit(taught)


class Forgetful:
    def fit(self, learner, task):
        learner.fit(task)


MINE = replace(SETTINGS, method=f"{__name__}:SelfTraining", method_args={"share": 0.7})


def test_a_run_s_epochs_are_those_of_its_stages(small_graph):
    plain, result = fit(small_graph, "gcn", SETTINGS), fit(small_graph, "gcn", MINE)
    curve = result.curves["val_accuracy"]
    assert (result.epochs_run, curve[:6]) == (14, plain.curves["val_accuracy"])
    assert np.isnan(curve[6:8]).all()
    assert result.val.accuracy == max(curve[8:]) == curve[8 + result.best_epoch - 1]


@pytest.mark.parametrize(("model", "epoch"), [("gcn", 3), ("gcn", 7), ("gcn", 11), ("trees", 10)])
def test_a_method_resumes_exactly_and_repeats_no_finished_stage(small_graph, model, epoch):
    saved, seen = [], []

    def suspend(run):
        saved.append(run.checkpoint())
        return run.epoch == epoch

    whole = fit(small_graph, model, MINE)
    assert fit(small_graph, model, MINE, should_suspend=suspend) == Suspended(epoch)
    resumed = fit(
        small_graph,
        model,
        MINE,
        checkpoint=saved[-1],
        should_suspend=lambda run: seen.append(run.epoch) or False,
    )
    np.testing.assert_equal(resumed.curves, whole.curves)
    assert np.array_equal(resumed.fitted.probabilities, whole.fitted.probabilities)
    assert min(seen) > (epoch if model == "gcn" else 8)


@pytest.mark.parametrize("epoch", [2, 6, 7, 8, 12])
def test_a_method_is_pruned_where_its_whole_curve_would_be(small_graph, epoch):
    steps = rises(fit(small_graph, "gcn", MINE).curves["val_accuracy"])
    reached = score_at(steps, epoch)
    pruned = fit(small_graph, "gcn", MINE, prune_thresholds={epoch: reached + 1e-6})
    assert pruned[:2] == ([step for step in steps if step[0] <= epoch], epoch)
    assert not isinstance(fit(small_graph, "gcn", MINE, prune_thresholds={epoch: reached}), Pruned)


def test_a_method_never_trains_on_validation_nodes(small_graph):
    task = make_task(small_graph, SETTINGS, 0)
    changed = task.with_training(np.arange(200), np.zeros(200, int))
    assert sorted([*changed.train.nodes, *task.val.nodes]) == list(range(200))
    assert np.array_equal(changed.val.labels, task.val.labels)
    assert not changed.train.labels.any()


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("gcn", {"method": f"{__name__}:Forgetful"}, "must return one of the models"),
        ("gcn", {"method": "froward"}, "Did you mean 'forward'"),
        ("gcn", {"loss": 3}, "Unknown value of loss"),
        ("gcn", {"loss": "generalised", "loss_args": {"p": 1}}, "argument of loss=generalised"),
        ("gcn", {"loss": "generalised", "loss_args": {"q": 0}}, "loss_args.q must be a number"),
        ("gcn", {"loss": "forward"}, "needs transition"),
        ("gcn", {"loss": "forward", "loss_args": {"transition": [[1, 1], [0, 1]]}}, "sum to 1"),
        ("gcn", {"loss": "forward", "loss_args": {"transition": [[1]]}}, "each of 3 classes"),
    ],
)
def test_a_wrong_method_or_loss_is_named(small_graph, model, changes, message):
    with pytest.raises(HpcgnnError, match=message):
        fit(small_graph, model, replace(SETTINGS, **changes))
