"""A model in training, an epoch at a time, on one worker's share of the graph."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from hpcgnn.data.graph import Graph
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.nn.context import GraphContext, Memo
from hpcgnn.nn.linear import dense
from hpcgnn.plan.spec import Rerun
from hpcgnn.task.metrics import score
from hpcgnn.task.streams import Stream
from hpcgnn.task.task import make_features, make_task
from hpcgnn.train.adam import Adam
from hpcgnn.train.build import build_model
from hpcgnn.train.hardware import DTYPES, choose_precision
from hpcgnn.train.partitioning import agreed_owners
from hpcgnn.train.plug_ins import is_plug_in
from hpcgnn.train.settings import Settings


class _Part(NamedTuple):
    """Training, validation or test."""

    view: GraphContext
    labels: Tensor
    """Of the nodes that this worker owns."""
    size: int
    """Over all workers."""


class Trainer:
    """All workers of a team hold the same weights, make the same calls and get the same answers."""

    def __init__(
        self,
        graph: Graph,
        model: str,
        settings: Settings,
        seed: int,
        group: ProcessGroup,
        rerun: Rerun | None = None,
    ) -> None:
        """A rerun is not validated."""
        self.task, self.group = make_task(graph, settings, seed, rerun), group
        # Whether a user's layer keeps its accuracy in bf16 is for the user to say.
        is_cautious = is_plug_in(model) and settings.precision == "auto"
        self.precision = choose_precision(
            "fp32" if is_cautious else settings.precision, group.device
        )
        self.epochs_done = 0
        owners = agreed_owners(graph.adjacency, group, max(settings.hidden))
        self._partition = Partition(graph.adjacency, owners, group)
        self._context = GraphContext(
            graph.adjacency,
            device=group.device,
            dtype=DTYPES[self.precision],
            dropout_seed=Stream.DROPOUT.key(seed),
            partition=self._partition,
        )
        features, classes = graph.features.shape[1], len(graph.class_names)
        self.model = build_model(model, settings, features=features, classes=classes, seed=seed)
        self.model.to(group.device)
        self.optimizer = Adam(self.model, group, lr=settings.lr, weight_decay=settings.weight_decay)
        self._input = self._context.input(make_features(graph, settings, seed))
        # The one-layer GCN's paper reports sigmoid outputs and plots test curves.
        self._is_one_layer = model == "one-layer"
        split = self.task.split._asdict()
        self._train = self._part(split["train"])
        watched = ("val", "test") if self._is_one_layer else ("val",)
        self._watched = {name: self._part(split[name]) for name in watched if rerun is None}
        self._watches_f1 = settings.objective == "macro_f1" and "val" in self._watched
        self._memo: Memo = {}

    def epoch(self) -> dict[str, float]:
        """One step, and the curves' next points: the step's own loss, then the new weights'."""
        self.epochs_done += 1
        self.model.train()
        loss, hits = self._assess(self._train, self._logits(self._train.view))
        self._memo.clear()
        loss.backward()
        self.optimizer.step()

        self.model.eval()
        with torch.no_grad():
            parts = {"train": self._train} | self._watched
            logits = {name: self._logits(parts[name].view) for name in self._watched}
            sums = [loss, hits]
            for name in logits:
                sums += self._assess(parts[name], logits[name])
            totals = iter(self.group.sum_(torch.stack([s.double() for s in sums])).tolist())
        points: dict[str, float] = {}
        for name, part in parts.items():
            points |= {f"{name}_loss": next(totals), f"{name}_accuracy": next(totals) / part.size}
        if self._watches_f1:
            val = self.task.split.val
            predictions = self._partition.assemble(logits["val"].argmax(1), val).cpu().numpy()
            points["val_macro_f1"] = score(self.task.labels[val], predictions).macro_f1
        return points

    def logits(self) -> Tensor:
        """[nodes, classes] of the whole graph under the current weights, on the CPU.

        A product's rounding depends on its rows, so the scored parts are computed as ever: alone.
        """
        _, val, test = self.task.split
        others = np.setdiff1d(np.arange(self._partition.whole_size), np.concatenate([val, test]))
        logits = torch.empty(self._partition.whole_size, len(self.task.class_names))
        for nodes in filter(len, (val, test, others)):
            logits[nodes] = self.logits_of(nodes)
        self._memo.clear()
        return logits

    @torch.no_grad()
    def logits_of(self, nodes: np.ndarray) -> Tensor:
        self.model.eval()
        return self._partition.assemble(self._logits(self._context.into(nodes)), nodes).cpu()

    def probabilities(self, logits: Tensor) -> np.ndarray:
        """The one-layer GCN's sigmoid outputs are scaled to sum to 1."""
        return (logsigmoid(logits) if self._is_one_layer else logits).softmax(dim=1).numpy()

    @torch.no_grad()
    def embeddings(self, nodes: np.ndarray) -> Tensor:
        """These nodes' rows of the last hidden graph layer, or their logits where there is none."""
        self.model.eval()
        encoder, view = self.model.encoder, self._context.into(nodes)
        network = partial(encoder, hidden_only=True) if encoder.hidden_layers else self.model
        own = dense(network(self._input, view))
        return self._partition.assemble(own.float(), nodes).cpu()

    def load(self, weights: Mapping[str, Tensor]) -> None:
        self._memo.clear()
        self.model.load_state_dict(weights)

    def _part(self, nodes: np.ndarray) -> _Part:
        view = self._context.into(nodes)
        return _Part(
            view, torch.from_numpy(self.task.labels[view.nodes]).to(view.device), len(nodes)
        )

    def _logits(self, view: GraphContext) -> Tensor:
        return self.model(self._input, view.at(self.epochs_done, self._memo)).float()

    def _assess(self, part: _Part, logits: Tensor) -> tuple[Tensor, Tensor]:
        """This worker's term of the mean loss, and its number of right answers."""
        classes = logits.shape[1]
        if self._is_one_layer:
            targets = part.labels[:, None] == torch.arange(classes, device=logits.device)
            loss = binary_cross_entropy_with_logits(logits, targets.float(), reduction="sum")
            loss = loss / classes
        else:
            # With nodes along the last axis, a softmax over few classes is vectorised.
            by_class = logits.t().contiguous().log_softmax(dim=0)
            loss = -by_class.gather(0, part.labels[None]).sum()
        return loss / part.size, (logits.argmax(dim=1) == part.labels).sum()
