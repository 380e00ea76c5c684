"""The protocol: train, keep the epoch that is best on validation, and score it."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal

import numpy as np
import torch

from hpcgnn.data.graph import Graph
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.plan.request import Artifact, Pruned, Suspended, rises
from hpcgnn.registry import lookup
from hpcgnn.task.evaluation import evaluate
from hpcgnn.task.scaling import scale_features
from hpcgnn.task.streams import Stream
from hpcgnn.task.task import Labelled, Rerun, Task, make_task
from hpcgnn.train.build import build_model
from hpcgnn.train.hardware import default_device, describe, tuned_process
from hpcgnn.train.losses import LOSSES
from hpcgnn.train.network import Network
from hpcgnn.train.result import Result
from hpcgnn.train.sample import sample_embeddings
from hpcgnn.train.settings import Settings
from hpcgnn.train.trainer import Trainer

type Ending = Literal["finished", "pruned", "suspended"]


def make_trainer(
    task: Task, model: str, settings: Settings, group: ProcessGroup, plotted: Labelled | None = None
) -> Trainer:
    features = scale_features(task.features(), settings.feature_scaling)
    # Whether a user's layer keeps its accuracy in bf16 is for the user to say.
    record = lookup(model)
    is_cautious = record.is_plug_in and settings.precision == "auto"
    network = Network(
        build_model(
            model, settings, features=features.shape[1], classes=task.classes, seed=task.seed
        ),
        task.graph.adjacency,
        features,
        classes=task.classes,
        precision="fp32" if is_cautious else settings.precision,
        group=group,
        dropout_seed=Stream.DROPOUT.key(task.seed),
    )
    return Trainer(network, task, settings, LOSSES[record.loss], plotted=plotted)


def train(
    trainer: Trainer,
    settings: Settings,
    *,
    checkpoint: Mapping[str, np.ndarray] | None = None,
    prune_thresholds: Mapping[int, float] | None = None,
    should_suspend: Callable[[Trainer], bool] = lambda _: False,
) -> Ending:
    """Train until the epochs or the patience run out, or the run is pruned or suspended.

    A run is pruned at an epoch of `prune_thresholds` if its best score is below that epoch's.
    A GPU runs many epochs between two looks at the curves, but never past one at which the run
    could end, so the outcome is the same as if each were looked at.
    """
    group, thresholds = trainer.network.group, prune_thresholds or {}
    # On a network disk, one worker may find a later checkpoint than another does, or none.
    saved_epochs = len(checkpoint["curve/train_loss"]) if checkpoint else 0
    are_in_step = group.total(group.total(saved_epochs) != saved_epochs * group.size) == 0
    if checkpoint and are_in_step:
        trainer.restore(checkpoint)

    def last_epoch() -> int:
        return min(settings.epochs, trainer.best_epoch + (settings.patience or settings.epochs))

    while trainer.epoch < last_epoch():
        checks = (epoch for epoch in thresholds if epoch > trainer.epoch)
        trainer.run(min(last_epoch(), trainer.epoch + trainer.stride, *checks) - trainer.epoch)
        if trainer.epoch == last_epoch():
            break
        if trainer.best_score < thresholds.get(trainer.epoch, -np.inf):
            return "pruned"
        if group.total(group.is_main and should_suspend(trainer)):
            return "suspended"
    return "finished"


def fit(
    graph: Graph,
    model: str,
    settings: Settings,
    seed: int = 0,
    *,
    device: torch.device | None = None,
    group: ProcessGroup | None = None,
    rerun: Rerun | None = None,
    keep: Collection[Artifact] = (),
    checkpoint: Mapping[str, np.ndarray] | None = None,
    prune_thresholds: Mapping[int, float] | None = None,
    should_suspend: Callable[[Trainer], bool] = lambda _: False,
) -> Result | Pruned | Suspended:
    """Train one model on one graph, on the GPU if there is one."""
    group = group or ProcessGroup(device or default_device())
    task = make_task(graph, settings, seed, rerun)
    val, test = task.split.val, task.test_of(graph)
    with tuned_process(settings.threads):
        plotted = test if lookup(model).has_test_curves and rerun is None else None
        trainer = make_trainer(task, model, settings, group, plotted)
        ending = train(
            trainer,
            settings,
            checkpoint=checkpoint,
            prune_thresholds=prune_thresholds,
            should_suspend=should_suspend,
        )
        if ending == "pruned":
            return Pruned(rises(trainer.scores), trainer.epoch, trainer.seconds)
        if ending == "suspended":
            return Suspended(trainer.epoch)

        network = trainer.network
        last = trainer.loss.probabilities(network.logits_of(test.nodes)).numpy()
        network.load(trainer.best_weights())
        probabilities = trainer.loss.probabilities(network.logits(val, test.nodes)).numpy()
        predictions = probabilities.argmax(axis=1)
        artifacts: dict[Artifact, dict[str, np.ndarray]] = {}
        if "probabilities" in keep:
            artifacts["probabilities"] = {"probabilities": probabilities.astype(np.float32)}
        if "embeddings" in keep:
            artifacts["embeddings"] = sample_embeddings(network, task, graph.labels, predictions)
        if "node_embeddings" in keep:
            embeddings = network.embeddings(np.arange(len(predictions)))
            artifacts["node_embeddings"] = {"embeddings": embeddings.numpy()}
        if "weights" in keep:
            artifacts["weights"] = network.weights()
        return Result(
            **vars(evaluate(task, test, probabilities)),
            last_test_accuracy=float(np.mean(last.argmax(axis=1) == test.labels)),
            curves=trainer.curves,
            artifacts=artifacts,
            best_epoch=trainer.best_epoch,
            epochs_run=trainer.epoch,
            train_seconds=trainer.seconds,
            parameters=network.parameters,
            device=describe(group.device),
            precision="+".join(sorted(trainer.precisions)),
            threads=torch.get_num_threads(),
        )
