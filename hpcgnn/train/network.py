"""A model bound to a graph, on one worker's device and its partition of the nodes."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hpcgnn.data.graph import FeatureMatrix
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.linear import dense
from hpcgnn.nn.models import NodeClassifier
from hpcgnn.train.hardware import DTYPES, choose_precision
from hpcgnn.train.partitioning import agreed_owners

type Arrays = dict[str, np.ndarray]


class Network:
    """Every worker of a group holds the same weights, makes the same calls and gets the answer."""

    def __init__(
        self,
        model: NodeClassifier,
        adjacency: sp.csr_array,
        features: FeatureMatrix,
        *,
        classes: int,
        precision: str,
        group: ProcessGroup,
        dropout_seed: int = 0,
    ) -> None:
        self.classes, self.group = classes, group
        self.precision = choose_precision(precision, group.device)
        self.parameters = sum(parameter.numel() for parameter in model.parameters())
        width = max(parameter.shape[0] for parameter in model.parameters())
        self.partition = Partition(adjacency, agreed_owners(adjacency, group, width), group)
        self.context = GraphContext(
            adjacency,
            device=group.device,
            dtype=DTYPES[self.precision],
            dropout_seed=dropout_seed,
            partition=self.partition,
        )
        self.model = model.to(group.device)
        self.input = self.context.input(features)

    def weights(self) -> Arrays:
        """Under the names and in the shapes of PyG's layers."""
        return {name: value.cpu().numpy().copy() for name, value in self.model.state_dict().items()}

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        self.model.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})

    def logits(self, *parts: np.ndarray) -> Tensor:
        """[nodes, classes] for the whole graph, on the CPU.

        A product's rounding depends on which rows it has, so each of `parts` is computed alone, as
        the validation nodes are in training.
        """
        nodes = np.arange(self.partition.whole_size)
        others = np.setdiff1d(nodes, np.concatenate([nodes[:0], *parts]))
        logits = torch.empty(len(nodes), self.classes)
        memo: dict = {}
        for part in filter(len, (*parts, others)):
            logits[part] = self.logits_of(part, memo)
        return logits

    @torch.no_grad()
    def logits_of(self, nodes: np.ndarray, memo: dict | None = None) -> Tensor:
        view = self.context.into(nodes).at(0, {} if memo is None else memo)
        return self.partition.assemble(self.model.eval()(self.input, view).float(), nodes).cpu()

    @torch.no_grad()
    def embeddings(self, nodes: np.ndarray) -> Tensor:
        """These nodes' rows of the last hidden graph layer, or their logits where there is none."""
        encoder, view = self.model.eval().encoder, self.context.into(nodes)
        network = partial(encoder, hidden_only=True) if encoder.hidden_layers else self.model
        return self.partition.assemble(dense(network(self.input, view)).float(), nodes).cpu()
