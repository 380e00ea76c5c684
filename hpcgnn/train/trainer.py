"""A model in training, an epoch at a time."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, logsigmoid, one_hot

from hpcgnn.data.graph import Graph
from hpcgnn.data.streams import Stream
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import Rows, dense
from hpcgnn.train.build import build_model
from hpcgnn.train.hardware import DTYPES, choose_precision
from hpcgnn.train.metrics import score
from hpcgnn.train.settings import Settings
from hpcgnn.train.task import make_features, make_task


class _Labelled(NamedTuple):
    nodes: Tensor
    labels: Tensor


class Trainer:
    def __init__(
        self, graph: Graph, model: str, settings: Settings, seed: int, device: torch.device
    ) -> None:
        self.task = task = make_task(graph, settings, seed)
        self.precision = choose_precision(settings.precision, device)
        self.context = GraphContext(
            graph.adjacency,
            device=device,
            dtype=DTYPES[self.precision],
            dropout_seed=Stream.DROPOUT.key(seed),
        )
        features, classes = graph.features.shape[1], len(graph.class_names)
        self.model = build_model(model, settings, features=features, classes=classes, seed=seed)
        self.model.to(device)
        self.optimizer = torch.optim.Adam(
            self.model.parameters(), lr=settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        self._input = self.context.input(make_features(graph, settings, seed))
        self._parts = {
            part: _Labelled(*(torch.from_numpy(a).to(device) for a in (nodes, task.labels[nodes])))
            for part, nodes in task.split._asdict().items()
        }
        # The one-layer GCN's paper reports sigmoid outputs and plots test curves.
        self._is_one_layer = model == "one-layer"
        self._watched = ("val", "test") if self._is_one_layer else ("val",)
        self._watches_f1 = settings.objective == "macro_f1"
        self._shares_pass = self.model.encoder.is_same_in_evaluation
        self._encoded: Rows | None = None

    def epoch(self) -> dict[str, float]:
        """One step, and the curves' next points: the step's own loss, then the new weights'."""
        self.context.epoch += 1
        self.model.train()
        logits = {"train": self._logits(self._encode(), self._parts["train"].nodes)}
        self._encoded = None
        points = self._assess("train", logits["train"])
        points["train_loss"].backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

        self.model.eval()
        with torch.set_grad_enabled(self._shares_pass):
            encoded = self._encode()
        if self._shares_pass:
            self._encoded = encoded
        with torch.no_grad():
            for part in self._watched:
                logits[part] = self._logits(encoded, self._parts[part].nodes)
                points |= self._assess(part, logits[part])
            stacked = torch.stack([point.double() for point in points.values()])
        values = dict(zip(points, stacked.tolist(), strict=True))
        if self._watches_f1:
            labels = self.task.labels[self.task.split.val]
            values["val_macro_f1"] = score(labels, logits["val"].argmax(1).cpu().numpy()).macro_f1
        return values

    @torch.no_grad()
    def logits(self) -> Tensor:
        """[nodes, classes] under the current weights."""
        self.model.eval()
        encoded = self._encode()
        logits = self._logits(encoded, self.context.nodes)
        # Again as `epoch` did it, since a product's rounding can depend on its number of rows.
        for part in self._watched:
            logits[self._parts[part].nodes] = self._logits(encoded, self._parts[part].nodes)
        return logits

    def predict(self) -> np.ndarray:
        return self.logits().argmax(dim=1).cpu().numpy()

    def probabilities(self) -> np.ndarray:
        """[nodes, classes]. The one-layer GCN's sigmoid outputs are scaled to sum to 1."""
        logits = logsigmoid(self.logits()) if self._is_one_layer else self.logits()
        return logits.softmax(dim=1).cpu().numpy()

    @torch.no_grad()
    def embeddings(self) -> Tensor:
        """What the head is given, or the logits where there is no graph layer."""
        self.model.eval()
        return dense(self._encode()) if self.model.encoder.convs else self.logits()

    def moments(self) -> dict[str, Tensor]:
        """Adam's own tensors, to read or to fill. Before the first step they are made here."""
        moments: dict[str, Tensor] = {}
        for name, parameter in self.model.named_parameters():
            state = self.optimizer.state[parameter]
            if not state:
                state["step"] = torch.zeros((), device=parameter.device)
                state |= {key: torch.zeros_like(parameter) for key in ("exp_avg", "exp_avg_sq")}
            moments |= {f"{name}/{key}": tensor for key, tensor in state.items()}
        return moments

    def load(self, weights: dict[str, Tensor]) -> None:
        self._encoded = None
        self.model.load_state_dict(weights)

    def _encode(self) -> Rows:
        """The encoder's output. Where validation's pass can train too, it is computed once."""
        if self._encoded is not None:
            return self._encoded
        return self.model.encoder(self._input, self.context)

    def _logits(self, encoded: Rows, nodes: Tensor) -> Tensor:
        return self.model.head(encoded, self.context, nodes).float()

    def _assess(self, part: str, logits: Tensor) -> dict[str, Tensor]:
        labels = self._parts[part].labels
        if self._is_one_layer:
            targets = one_hot(labels, logits.shape[1]).float()
            loss = binary_cross_entropy_with_logits(logits, targets)
        else:
            loss = cross_entropy(logits, labels)
        accuracy = (logits.argmax(dim=1) == labels).double().mean()
        return {f"{part}_loss": loss, f"{part}_accuracy": accuracy}
