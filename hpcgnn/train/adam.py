"""Adam on a model's flat weights."""

import torch
from torch import Tensor

from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.kernels.update import AdamState, adam_step
from hpcgnn.train.weights import Weights


class Adam:
    def __init__(
        self, weights: Weights, group: ProcessGroup, *, lr: float, weight_decay: float
    ) -> None:
        self._weights, self._group, self._rates = weights, group, (lr, weight_decay)
        trained = weights.master[: weights.trained_stop]
        self._step = trained.new_zeros(())
        self._moments = {key: torch.zeros_like(trained) for key in ("exp_avg", "exp_avg_sq")}
        vectors, stop = (trained, *self._moments.values()), weights.matrices_stop
        # In bf16, the matrices' gradients have another type than the others, and their own step.
        self._is_mixed = weights.working.dtype != trained.dtype
        self._parts = [AdamState._make([*vectors, None])]
        if self._is_mixed:
            self._parts = [
                AdamState._make([*(vector[:stop] for vector in vectors), weights.working]),
                AdamState._make([*(vector[stop:] for vector in vectors), None]),
            ]

    @property
    def state(self) -> dict[str, Tensor]:
        """Views of the step count and the moments, under each parameter's name."""
        state = {f"{name}/step": self._step for name in self._weights.trained}
        for key, flat in self._moments.items():
            state |= {f"{name}/{key}": t for name, t in self._weights.named_trained(flat).items()}
        return state

    @torch.no_grad()
    def step(self) -> None:
        """Take a step along the sum of the workers' gradients, and clear them."""
        matrices, others = self._weights.take_gradients()
        if self._group.size > 1:
            total = self._group.sum_(torch.cat([*matrices, *others]).float())
            sums = total.split_with_sizes([len(part) for part in (*matrices, *others)])
            matrices, others = list(sums[: len(matrices)]), list(sums[len(matrices) :])
        self._step += 1
        parts = [matrices, others] if self._is_mixed else [matrices + others]
        for state, gradients in zip(self._parts, parts, strict=True):
            if gradients:
                adam_step(self._step, state, gradients, *self._rates)
