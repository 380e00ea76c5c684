"""A loss that needs no label: each node's output under dropout is pulled towards a surer one."""

import torch
from torch import Tensor

from hpcgnn.kernels.dropout import DropoutKeys
from hpcgnn.train.backward import scalar_with
from hpcgnn.train.losses import Loss
from hpcgnn.train.network import Network

_TEMPERATURE = 0.5
_BALANCING_STEPS = 3


class Consistency:
    """Feng et al., "Graph Random Neural Networks for Semi-Supervised Learning on Graphs", 2020.

    weight · meanᵢ ‖pᵢ − tᵢ‖² over all nodes, where t is the sharpened output of the model that was
    last validated. Before the first validation, t is uniform.

    Sharpening alone lets large classes swallow their neighbours, above all with wrong labels. So a
    few steps of Sinkhorn's scaling bring each class back towards the size that it had.
    """

    def __init__(self, network: Network, loss: Loss, weight: float, keys: DropoutKeys) -> None:
        # This view copies its rows, so a layer's in-place bias cannot reach shared activations.
        self.view = network.context.into(network.partition.nodes).keyed(keys)
        self._network, self._log_scores = network, loss.log_scores
        self._scale = 2 * weight / network.partition.whole_size
        # With nodes along the last axis, a softmax over few classes is vectorised.
        shape = network.classes, len(network.partition.nodes)
        self._targets = torch.full(shape, 1 / network.classes, device=network.group.device)

    @torch.no_grad()
    def aim(self) -> Tensor:
        """Take the targets from the present weights. Returns the logits of the worker's nodes."""
        logits = self._network.forward(self.view)
        by_class = self._by_class(logits)
        sizes, targets = (
            self._sizes(by_class.softmax(dim=0)),
            (by_class / _TEMPERATURE).softmax(dim=0),
        )
        for _ in range(_BALANCING_STEPS):
            targets.mul_(sizes / self._sizes(targets))
            targets.div_(targets.sum(dim=0))
        self._targets.copy_(targets)
        return logits

    def gradient(self, logits: Tensor) -> Tensor:
        logits = logits.detach().requires_grad_()
        probabilities = self._by_class(logits).softmax(dim=0)
        errors = (probabilities.detach() - self._targets).mul_(self._scale)
        return torch.autograd.grad(scalar_with([errors], of=[probabilities]), logits)[0]

    def _sizes(self, probabilities: Tensor) -> Tensor:
        """[classes, 1], summed over the whole graph."""
        return self._network.group.sum_(probabilities.sum(dim=1, keepdim=True)).clamp_(min=1e-6)

    def _by_class(self, logits: Tensor) -> Tensor:
        return self._log_scores(logits[:, : self._network.classes].t().float().contiguous())
