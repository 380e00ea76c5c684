"""The protocol: train, keep the epoch that is best on validation, and score it."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import torch

from hpcgnn.data.graph import FeatureMatrix, Graph
from hpcgnn.data.incident import incident_edges
from hpcgnn.data.node_rows import NodeRows
from hpcgnn.data.rows import row_blocks
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.nn.relations import Relations
from hpcgnn.registry import lookup, settings_in_use
from hpcgnn.task.evaluation import evaluate
from hpcgnn.task.scaling import Scaler
from hpcgnn.task.streams import Stream
from hpcgnn.task.task import Labelled, Rerun, Task, make_task
from hpcgnn.train.build import build_model
from hpcgnn.train.foreign_edges import as_plug_ins_see
from hpcgnn.train.hardware import default_device
from hpcgnn.train.losses import make_loss
from hpcgnn.train.network import Arrays, Network
from hpcgnn.train.result import Artifact, Pruned, Result, Suspended, rises
from hpcgnn.train.sample import sample_embeddings, sampled_nodes
from hpcgnn.train.settings import Settings
from hpcgnn.train.trainer import Trainer


class Progress(Protocol):
    """What it takes to save a run that is under way."""

    @property
    def epoch(self) -> int: ...
    def checkpoint(self) -> Arrays: ...


class Epochs(Progress, Protocol):
    """What the loop needs of a model in training. `Trainer` explains each part."""

    stride: int
    validate_every: int
    best_epoch: int
    seconds: float

    @property
    def scores(self) -> list[float]: ...
    @property
    def best_score(self) -> float: ...
    def run(self, epochs: int) -> None: ...
    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Control:
    """Where a learner trains, what stops it early, and what it records along the way."""

    group: ProcessGroup = field(default_factory=lambda: ProcessGroup(default_device()))
    checkpoint: Mapping[str, np.ndarray] | None = None
    prune_thresholds: Mapping[int, float] = field(default_factory=dict)
    """Epochs, and the best validation score that the run must have by each in order to go on."""
    should_suspend: Callable[[Progress], bool] = lambda _: False
    plotted: Labelled | None = None
    """Nodes that get curves of their own, which decide nothing."""
    embedded: np.ndarray | None = None
    """Nodes whose embeddings go into the history."""
    own_rows_only: bool = False
    """Whether a worker's history has the probabilities of its own nodes alone."""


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
    should_suspend: Callable[[Progress], bool] = lambda _: False,
) -> Result | Pruned | Suspended:
    """Train one model on one graph, on the GPU if there is one, and score it."""
    record, task = lookup(model), make_task(graph, settings, seed, rerun)
    test, group = task.test_of(graph), group or ProcessGroup(device or default_device())
    control = Control(
        group=group,
        checkpoint=checkpoint,
        prune_thresholds=prune_thresholds or {},
        should_suspend=should_suspend,
        plotted=test if record.has_test_curves and rerun is None else None,
        embedded=sampled_nodes(graph, seed) if "embeddings" in keep else None,
        # A method may read any node's.
        own_rows_only=group.size > 1 and settings.method == "plain",
    )
    fitted = record.make_learner(settings).fit(task, control)
    if isinstance(fitted, Pruned | Suspended):
        return fitted

    history = fitted.history
    probabilities = NodeRows.of(history.probabilities)
    if control.own_rows_only:
        probabilities = Partition(len(graph.labels), group).of_all(history.probabilities)
    evaluation = evaluate(task, test, probabilities)
    if control.own_rows_only and (diagnose := evaluation.diagnose):
        # The leader asks when the others have gone.
        diagnoses = {with_curves: diagnose(with_curves) for with_curves in (False, True)}
        evaluation = replace(evaluation, diagnose=diagnoses.__getitem__)
    artifacts: dict[Artifact, Arrays] = {}
    if "probabilities" in keep:
        artifacts["probabilities"] = {"probabilities": _for_the_leader(probabilities, group)}
    if history.embeddings is not None:
        sample = sample_embeddings(history.embeddings, graph, task, evaluation.predictions)
        artifacts["embeddings"] = sample
    if "model" in keep:
        artifacts["model"] = fitted.to_arrays()
    last_hits = history.last_test_predictions == test.labels
    return Result(
        **vars(evaluation),
        **vars(history.training),
        last_test_accuracy=float(last_hits.mean()) if len(last_hits) else math.nan,
        epochs_run=len(history.training.curves["train_loss"]),
        artifacts=artifacts,
        fitted=fitted,
    )


def _for_the_leader(rows: NodeRows, group: ProcessGroup) -> np.ndarray:
    """All rows in float32. The other workers send theirs a block at a time, and get none."""
    whole = np.empty(rows.shape if group.is_main else 0, np.float32)
    for block in row_blocks(np.broadcast_to(0, rows.shape)):
        values = rows[block]
        if group.is_main:
            whole[block] = values
    return whole


def train(trainer: Epochs, settings: Settings, control: Control) -> Pruned | Suspended | None:
    """Train until the epochs or the patience run out. If `control` stops it sooner, say how.

    A GPU runs many epochs between two looks at the curves, but never past one at which the run
    could end, so the outcome is the same as if each were looked at.
    """
    group, checkpoint, thresholds = control.group, control.checkpoint, control.prune_thresholds
    saved_epochs = len(checkpoint["curve/train_loss"]) if checkpoint else 0
    if are_in_step(group, saved_epochs) and checkpoint:
        trainer.restore(checkpoint)

    def last_epoch() -> int:
        patience = max(settings.patience or settings.epochs, trainer.validate_every)
        return min(settings.epochs, trainer.best_epoch + patience)

    while trainer.epoch < last_epoch():
        checks = (epoch for epoch in thresholds if epoch > trainer.epoch)
        trainer.run(min(last_epoch(), trainer.epoch + trainer.stride, *checks) - trainer.epoch)
        if trainer.epoch == last_epoch():
            break
        if trainer.best_score < thresholds.get(trainer.epoch, -np.inf):
            return Pruned(rises(trainer.scores), trainer.epoch, trainer.seconds)
        if group.total(group.is_main and control.should_suspend(trainer)):
            return Suspended(trainer.epoch)
    return None


def are_in_step(group: ProcessGroup, saved: int) -> bool:
    """On a network disk, one worker may find a later checkpoint than another does, or none."""
    return group.total(group.total(saved) != saved * group.size) == 0


def make_trainer(
    task: Task, model: str, settings: Settings, group: ProcessGroup, plotted: Labelled | None = None
) -> tuple[Trainer, Scaler]:
    """The scaler is the one that its features went through."""
    own = Partition(len(task.graph.labels), group).nodes if group.size > 1 else None
    features = task.features(own)
    scaler = Scaler.fit(features, settings.feature_scaling, group.gather)
    features = scaler.apply(features)
    loss = make_loss(lookup(model).loss, settings, group.device)
    network = make_network(
        model, settings, task.graph, features, classes=task.classes, group=group, seed=task.seed
    )
    weights = task.class_weights(settings.class_weights)
    return Trainer(network, task, settings, loss, class_weights=weights, plotted=plotted), scaler


def make_network(
    model: str,
    settings: Settings,
    graph: Graph,
    features: FeatureMatrix,
    *,
    classes: int,
    group: ProcessGroup,
    seed: int = 0,
    relations: Relations | None = None,
) -> Network:
    """`features` are those of the worker's own nodes.

    `relations` are those of the graph that the model was trained on, if it has been.
    """
    if relations is None:
        may_reverse = settings_in_use(model, settings).get("direction") == "both"
        relations = Relations.fit(graph)
        # The rows of a plain graph's matrix can be read where they lie.
        if group.size > 1 and (may_reverse or not relations.is_plain):
            is_own = group.owners_of(len(graph.labels)) == group.rank
            graph = incident_edges(graph, is_own, with_outgoing=may_reverse)
        if may_reverse:
            relations = relations._replace(reverses=group.total(relations.is_one_way(graph)) > 0)
    # Whether a user's layer keeps its accuracy in bf16 is for the user to say.
    is_cautious = lookup(model).is_plug_in and settings.precision == "auto"
    return Network(
        build_model(
            model,
            settings,
            features=features.shape[1],
            classes=classes,
            seed=seed,
            relations=relations.size,
            graph=as_plug_ins_see(graph, relations) if lookup(model).is_plug_in else None,
        ),
        graph,
        features,
        relations=relations,
        classes=classes,
        precision="fp32" if is_cautious else settings.precision,
        group=group,
        dropout_seed=Stream.DROPOUT.key(seed, settings.restart),
    )
