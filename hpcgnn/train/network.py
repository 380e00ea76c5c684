"""A model bound to a graph, on one worker's device and its partition of the nodes."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from hpcgnn.data.graph import FeatureMatrix, Graph
from hpcgnn.kernels.fast_path import fast_path
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.nn.context import GraphContext, Memo
from hpcgnn.nn.foreign import ForeignEncoder
from hpcgnn.nn.linear import Linear, dense
from hpcgnn.nn.models import NodeClassifier
from hpcgnn.nn.relations import Relations
from hpcgnn.train.hardware import DTYPES, choose_precision, hand_back_large_tensors
from hpcgnn.train.weights import Arrays, Weights, to_arrays

VALUES_A_BLOCK = {"cpu": 1 << 22, "cuda": 1 << 24}
_MOST_KEPT_VALUES = 1 << 29
"""Of a worker's layer outputs, where no launch has said whether they fit."""


class Network:
    """Every worker of a group holds the same weights and makes the same calls."""

    def __init__(
        self,
        model: NodeClassifier,
        graph: Graph,
        features: FeatureMatrix,
        *,
        relations: Relations,
        classes: int,
        precision: str,
        group: ProcessGroup,
        dropout_seed: int = 0,
    ) -> None:
        self.classes, self.group, self.dropout_seed = classes, group, dropout_seed
        self.precision = choose_precision(precision, group.device)
        self.parameters = sum(parameter.numel() for parameter in model.parameters())
        self._is_foreign, fast = isinstance(model.encoder, ForeignEncoder), fast_path(group.device)
        rows_a_block = 0 if self._is_foreign else _rows_a_block(model, len(graph.labels), group)
        if rows_a_block or _is_large(model, len(graph.labels), group):
            hand_back_large_tensors()
        self.can_replay = fast.replay and group.size == 1 and not (self._is_foreign or rows_a_block)
        self.relations, graph = relations, relations.aligned(graph)
        self.partition = Partition(len(graph.labels), group)
        self.context = GraphContext(
            graph.adjacency,
            device=group.device,
            dtype=DTYPES[self.precision],
            pads=fast.padding and not self._is_foreign,
            partition=self.partition,
            relations=() if self._is_foreign else relations.matrices(graph),
            rows_a_block=rows_a_block,
        )
        self.model = model.to(group.device)
        self._modules = list(model.modules())
        self.flat = Weights(self.model, self.context.dtype, self.context.width)
        self.input = self.context.input(features, is_dropped=model.encoder.input_dropout > 0)
        self.memo: Memo = {}
        """What passes have computed with the present weights. Changing them must clear it."""

    def weights(self) -> Arrays:
        """Under the names and in the shapes of PyG's layers."""
        return to_arrays(self.flat.named(self.flat.flats))

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        self.memo.clear()
        self.flat.load(weights)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Triton launches on the current GPU, and PyG's scatters there add in no fixed order."""
        with ExitStack() as stack:
            if self.group.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.group.device))
                if self._is_foreign and not torch.are_deterministic_algorithms_enabled():
                    torch.use_deterministic_algorithms(True, warn_only=True)
                    stack.callback(torch.use_deterministic_algorithms, False)
            yield

    def forward(self, view: GraphContext, *, training: bool = False) -> Tensor:
        """The logits of the view's targets, with their padding."""
        self._set_mode(training)
        return self.model(self.input, view.sharing(self.memo))

    def logits(self, *parts: np.ndarray) -> Tensor:
        """[nodes, classes] for the worker's own nodes, on the CPU.

        A product's rounding depends on which rows it has, so each of `parts` is computed alone, as
        the validation nodes are in training.
        """
        is_other = np.ones(self.partition.whole_size, bool)
        for part in parts:
            is_other[part] = False
        logits = torch.empty(len(self.partition.nodes), self.classes)
        for part in filter(len, (*parts, np.flatnonzero(is_other))):
            logits[self.partition.rows_of(part)] = self._own_logits(part).cpu().float()
        self.memo.clear()
        return logits

    def predictions(self, nodes: np.ndarray) -> np.ndarray:
        return self.partition.assemble(self._own_logits(nodes).argmax(dim=1), nodes).cpu().numpy()

    @torch.no_grad()
    def embeddings(self, nodes: np.ndarray) -> Tensor:
        """These nodes' rows of the last hidden graph layer, or their logits where there is none."""
        self._set_mode(training=False)
        encoder = self.model.encoder
        if not encoder.hidden_layers:
            return self._assembled(self._own_logits(nodes), self.classes, nodes)
        with self.running():
            own = dense(encoder(self.input, self.context.into(nodes), hidden_only=True))
            return self._assembled(own, encoder.widths[encoder.hidden_layers], nodes)

    @torch.no_grad()
    def _own_logits(self, nodes: np.ndarray) -> Tensor:
        with self.running():
            return self.forward(self.context.into(nodes))[:, : self.classes]

    def _set_mode(self, training: bool) -> None:
        if self._is_foreign:
            self.model.train(training)
            return
        for module in self._modules:  # `train` would take a twentieth of a small model's epoch
            vars(module)["training"] = training

    def _assembled(self, own: Tensor, channels: int, nodes: np.ndarray) -> Tensor:
        return self.partition.assemble(own[:, :channels].float(), nodes).cpu()


def _widths(model: NodeClassifier) -> list[int]:
    return [len(module.weight) for module in model.modules() if isinstance(module, Linear)]


def _is_large(model: NodeClassifier, nodes: int, group: ProcessGroup) -> bool:
    return nodes * sum(_widths(model)) > _MOST_KEPT_VALUES * group.size


def _rows_a_block(model: NodeClassifier, nodes: int, group: ProcessGroup) -> int:
    """0 where autograd keeps all activations."""
    if not (_is_large(model, nodes, group) if group.in_blocks is None else group.in_blocks):
        return 0
    return max(1, VALUES_A_BLOCK[group.device.type] // max(_widths(model)))
