from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.learners.ensemble import Ensemble, select_members
from hpcgnn.task.metrics import standard_error
from hpcgnn.task.task import make_task
from hpcgnn.train.settings import Settings

GRAPH = generate(Recipe(nodes=5000, features=4, classes=2))


def models(task, *skills, seed=0, boldness=1):
    """Models with independent errors, best on validation first."""
    generator, truth = np.random.default_rng(seed), np.eye(2)[GRAPH.labels]
    logits = (skill * truth + generator.standard_normal(truth.shape) for skill in skills)
    made = [SimpleNamespace(probabilities=softmax(boldness * each, axis=1)) for each in logits]
    return sorted(made, key=lambda model: -val_score(task, model))


def val_score(task, model):
    return task.score(task.val.labels, model.probabilities[task.val.nodes])


@pytest.mark.parametrize("objective", ["accuracy", "average_precision"])
@pytest.mark.parametrize("seed", range(3))
def test_weak_members_cannot_drag_an_ensemble_down(objective, seed):
    task = make_task(GRAPH, Settings(objective=objective), 0)
    candidates = models(task, 2, seed=seed) + models(task, *[0.1] * 9, seed=9, boldness=9)
    chosen = [candidates[number] for number in select_members(task, candidates)]
    best = val_score(task, candidates[0])
    assert val_score(task, Ensemble(candidates)) < best - 0.1
    assert val_score(task, Ensemble.of(task, chosen)) >= best - standard_error(best, 1000)


def test_equals_all_join_and_their_mean_beats_each():
    task = make_task(GRAPH, Settings(), 0)
    candidates = models(task, 1, 1, 1, 1)
    assert select_members(task, candidates) == [0, 1, 2, 3]
    ensemble = Ensemble.of(task, candidates)
    expected = np.mean([model.probabilities for model in candidates], axis=0)
    np.testing.assert_allclose(ensemble.probabilities, expected)
    assert val_score(task, ensemble) > val_score(task, candidates[0]) + 0.05


def test_under_a_ranking_objective_a_timid_member_has_its_say():
    task = make_task(GRAPH, Settings(objective="roc_auc"), 0)
    pair = models(task, 1, boldness=0.05) + models(task, 1, seed=1, boldness=3)
    assert val_score(task, Ensemble.of(task, pair)) > val_score(task, Ensemble(pair)) + 0.03
