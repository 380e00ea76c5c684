"""Training that resists wrong labels, with no clean label and no knowledge of the noise."""

from dataclasses import replace

import numpy as np

from hpcgnn.data.graph import UNLABELLED
from hpcgnn.learners.base import Trained, WrappedLearner
from hpcgnn.registry import lookup
from hpcgnn.task.metrics import METRICS, standard_error
from hpcgnn.task.noise_model import NoiseModel
from hpcgnn.task.streams import Stream
from hpcgnn.task.task import Task
from hpcgnn.train.result import Training

_FOLDS = 3
_LONGEST_FOLD, _BUDGET = 0.75, 4.5
"""In units of the plain run's epochs."""
_PAST_THE_LEAST_LOSS = 1.5
_LEAST_PSEUDO_LABELLED_SHARE, _SURE = 0.5, 0.8
_CONFUSION_WORTH_A_STANDARD_ERROR, _LEAD_WITHOUT_NOISE = 0.1, 0.5
_LEAST_RATE_WITHOUT_VALIDATION = 0.1


class Robust:
    """Fit plainly, estimate the noise out of fold, and fit again on the labels that it implies.

    The plain model is kept where validation says that the second one is worse.
    """

    def fit(self, learner: WrappedLearner, task: Task) -> Trained:
        plain = learner.fit(task)
        if len(task.train.nodes) < _FOLDS:
            return plain
        plain_epochs = len(plain.history.training.curves["train_loss"])
        fold_epochs = _fold_epochs(plain.history.training)
        unseen = _unseen_probabilities(learner, task, plain, fold_epochs)
        known = np.flatnonzero(task.graph.labels != UNLABELLED)
        evidence = unseen[known], task.graph.labels[known]
        noise = NoiseModel.fit(*evidence)
        is_credible = noise.is_credible(*evidence)
        is_noisy = is_credible and noise.rate >= _LEAST_RATE_WITHOUT_VALIDATION
        if not len(task.val.nodes) and not is_noisy:
            return plain

        # A graph layer computes all nodes anyway. Other models take longer with each label.
        record = lookup(learner.model)
        pays_by_node = not (record.is_network and record.sees_edges(vars(learner.settings)))
        corrected = _corrected(
            task, noise, unseen, len(task.train.nodes) if pays_by_node else len(unseen)
        )
        epochs = _BUDGET * plain_epochs - plain_epochs - _FOLDS * fold_epochs
        if pays_by_node:
            epochs *= len(task.train.nodes) / len(corrected.train.nodes)
        second = learner.fit(corrected, epochs=max(1, min(learner.settings.epochs, int(epochs))))
        confusion = noise.commonest_confusion if is_credible else 0
        return plain if _is_worse(task, second, plain, confusion) else second


def _fold_epochs(plain: Training) -> int:
    """As many as gave the best plain model, unless it had long been learning wrong labels by then.

    Under heavy noise the validation score is flat, and its best epoch is a matter of chance. The
    loss is not: it rises as soon as a model takes sides between a class's two commonest labels.
    """
    limits = [plain.best_epoch, _LONGEST_FOLD * len(plain.curves["train_loss"])]
    if losses := plain.curves.get("val_loss"):
        limits.append(_PAST_THE_LEAST_LOSS * (losses.index(min(losses)) + 1))
    return max(1, int(min(limits)))


def _unseen_probabilities(
    learner: WrappedLearner, task: Task, plain: Trained, epochs: int
) -> np.ndarray:
    """For each node, the mean prediction of the models that were not trained on its label."""
    nodes, labels = task.train
    shuffled = Stream.FOLDS.generator(task.seed).permutation(len(nodes))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    total, out_of_fold = (
        plain.probabilities.astype(np.float64),
        np.empty((len(nodes), task.classes)),
    )
    for fold in range(_FOLDS):
        held_out = by_class[fold::_FOLDS]
        rest = task.with_training(np.delete(nodes, held_out), np.delete(labels, held_out))
        restart = learner.settings.restart + 1 + fold
        probabilities = learner.fit(
            rest.without_validation(), epochs=epochs, patience=None, restart=restart
        ).probabilities
        total += probabilities
        out_of_fold[held_out] = probabilities[nodes[held_out]]
    total /= _FOLDS + 1
    total[nodes] = out_of_fold
    return total


def _corrected(task: Task, noise: NoiseModel, unseen: np.ndarray, most_added: int) -> Task:
    """Each label becomes the likeliest class, and the surest unlabelled nodes get one too."""
    labels, is_known = task.graph.labels.copy(), task.graph.labels != UNLABELLED
    posterior = noise.posterior(unseen[is_known], labels[is_known])
    labels[is_known] = posterior.argmax(axis=1)
    unlabelled = np.flatnonzero(~is_known)
    beliefs = noise.beliefs(unseen[unlabelled])
    guesses, chosen = beliefs.argmax(axis=1), [np.flatnonzero(is_known)]
    labels[unlabelled] = guesses
    sure = int(np.count_nonzero(beliefs.max(axis=1) > _SURE))
    # Class by class, or the easy classes would take every place.
    added = min(max(_LEAST_PSEUDO_LABELLED_SHARE * len(unlabelled), sure), most_added)
    share = added / max(len(unlabelled), 1)
    for label in range(task.classes):
        members = np.flatnonzero(guesses == label)
        surest = members[np.argsort(-beliefs[members, label], kind="stable")]
        chosen.append(unlabelled[surest[: int(share * len(members))]])
    # Noise blurs a ranking without favouring a wrong one, and correcting could empty a rare class.
    if not METRICS[task.objective].ranks:
        task = replace(task, graph=replace(task.graph, labels=labels))
    nodes = np.concatenate(chosen)
    return task.with_training(nodes, labels[nodes])


def _is_worse(task: Task, second: Trained, plain: Trained, confusion: float) -> bool:
    """By the validation labels as given.

    Uniform noise favours neither model. Noise that leans to one class favours the plain model,
    which has learned it, so the second is allowed some standard errors.
    """
    nodes, labels = task.val
    if not len(nodes):
        return False
    score, bar = (task.score(labels, model.probabilities[nodes]) for model in (second, plain))
    errors = confusion / _CONFUSION_WORTH_A_STANDARD_ERROR - _LEAD_WITHOUT_NOISE
    return score < bar - errors * standard_error(bar, len(nodes))
