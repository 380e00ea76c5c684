"""Neural networks as learners: the built-in ones and users' own alike."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from hpcgnn.data.graph import Graph
from hpcgnn.errors import HpcgnnError
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.learners.base import State, Trained, check_features
from hpcgnn.learners.degrees import DegreeFeatures
from hpcgnn.nn.relations import Relations
from hpcgnn.registry import is_plug_in, lookup, settings_in_use
from hpcgnn.steps import STEPS
from hpcgnn.task.scaling import Scaler
from hpcgnn.task.task import Task
from hpcgnn.train.hardware import default_device, describe, tuned_process
from hpcgnn.train.loop import Control, make_network, make_trainer, train
from hpcgnn.train.losses import LOSSES
from hpcgnn.train.network import Arrays, Network
from hpcgnn.train.result import History, Pruned, Suspended, Training
from hpcgnn.train.settings import Settings, science


@dataclass(frozen=True)
class GNN:
    model: str
    settings: Settings

    def fit(self, task: Task, control: Control | None = None) -> "FittedGNN | Pruned | Suspended":
        control, settings, (_, val, test) = control or Control(), self.settings, task.split
        features, degrees, in_use = (
            task.graph.features.shape[1],
            None,
            settings_in_use(self.model, settings),
        )
        if in_use.get("degree_features"):
            relations = Relations.fit(task.graph, in_use.get("direction", "forward"))
            degrees = DegreeFeatures.fit(task.graph, relations)
            task = replace(task, graph=degrees.added_to(task.graph, relations))
        with tuned_process(settings.threads):
            trainer, scaler = make_trainer(
                task, self.model, settings, control.group, control.plotted
            )
            if stopped := train(trainer, settings, control):
                return stopped
            trainer.release()
            network, embedded = trainer.network, control.embedded
            last_predictions = network.predictions(test)
            network.load(trainer.best_weights())
            fitted = FittedGNN(
                model=self.model,
                settings=settings,
                features=features,
                classes=task.classes,
                scaler=scaler,
                relations=network.relations,
                degrees=degrees,
                weights=network.weights(),
            )
            probabilities = trainer.loss.probabilities_of_all(network.logits(val, test))
            if control.group.size > 1 and not control.own_rows_only:
                probabilities = network.partition.of_all(probabilities)[:]
            fitted.history = History(
                probabilities=probabilities,
                last_test_predictions=last_predictions,
                embeddings=None if embedded is None else network.embeddings(embedded).numpy(),
                training=Training(
                    curves=trainer.curves,
                    best_epoch=trainer.best_epoch,
                    train_seconds=trainer.seconds,
                    parameters=network.parameters,
                    device=describe(control.group.device),
                    precision="+".join(sorted(trainer.precisions)),
                    threads=torch.get_num_threads(),
                ),
            )
            return fitted


@dataclass(kw_only=True, eq=False)
class FittedGNN(Trained):
    model: str
    settings: Settings
    features: int
    classes: int
    scaler: Scaler
    relations: Relations
    degrees: DegreeFeatures | None = None
    weights: Arrays
    """Under the names and in the shapes of PyG's layers."""

    def predict_proba(self, graph: Graph) -> np.ndarray:
        STEPS.info("scoring the nodes with %s", self.model)
        logits = self._network(graph).logits()
        return LOSSES[lookup(self.model).loss].probabilities_of_all(logits)

    def embeddings(self, graph: Graph) -> np.ndarray:
        """The last hidden graph layer, or the logits where there is none."""
        return self._network(graph).embeddings(np.arange(graph.adjacency.shape[0])).numpy()

    def state(self) -> State:
        return {
            "plug_in" if is_plug_in(self.model) else "model": self.model,
            "settings": science(settings_in_use(self.model, self.settings)),
            **{name: getattr(self, name) for name in ("features", "classes", "scaler", "weights")},
            "relations": self.relations,
            "degrees": self.degrees,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        if "plug_in" in state:
            state["model"] = state.pop("plug_in")
            state["settings"].setdefault("use_as", "layer")  # as all were in 0.3.0
        elif is_plug_in(state["model"]):
            raise HpcgnnError(f"The saved model names {state['model']} as a built-in one.")
        state["settings"], state["scaler"] = Settings(**state["settings"]), Scaler(*state["scaler"])
        state["relations"] = Relations.from_json(state.get("relations", ()))
        if state.get("degrees"):
            state["degrees"] = DegreeFeatures(*state["degrees"])
        return cls(**state)

    def _network(self, graph: Graph) -> Network:
        check_features(graph, self.features)
        if self.degrees:
            graph = self.degrees.added_to(graph, self.relations)
        network = make_network(
            self.model,
            self.settings,
            graph,
            self.scaler.apply(graph.features),
            classes=self.classes,
            group=ProcessGroup(default_device()),
            relations=self.relations,
        )
        network.load(self.weights)
        return network
