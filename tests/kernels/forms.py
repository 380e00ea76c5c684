"""Each kernel's Triton form beside its plain one: on a GPU, or else under Triton's interpreter."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from hpcgnn.kernels import pattern
from hpcgnn.kernels.activation import activate
from hpcgnn.kernels.attention import attend
from hpcgnn.kernels.batch_norm import batch_norm_relu
from hpcgnn.kernels.cross_entropy import cross_entropy
from hpcgnn.kernels.dropout import Dropout, drop_entries
from hpcgnn.kernels.fast_path import PLAIN, FastPath, forcing
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.kernels.product import SparseMatrix
from hpcgnn.kernels.softmax_aggregation import softmax_aggregate
from hpcgnn.kernels.update import AdamState, adam_step, copy_if
from hpcgnn.nn.operators import relative_to_heaviest

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
KERNELS_ALONE = FastPath(replay=False)
ROWS, COLUMNS = 37, 300


def awkward_matrix():
    """It has empty rows and columns, a full row, and a column that most rows share."""
    rng = np.random.default_rng(0)
    entries = rng.random((ROWS, COLUMNS)) < 0.015
    entries[5], entries[:, 9] = True, True
    entries[[0, 20, -1]], entries[:, [3, -1]] = False, False
    assert entries[5].sum() > pattern._LONG_ROW
    return sp.csr_array(entries * rng.uniform(0.5, 1.5, entries.shape))


class Inputs:
    """The same numbers at each use, on any device. Every one of them is exact in bf16."""

    def __init__(self, device, dtype, width, scale):
        self.device, self.dtype, self.width, self.scale = device, dtype, width, scale
        self.leaves, self._generator = [], torch.Generator().manual_seed(0)

    def numbers(self, *shape, scale=1):
        drawn = torch.randn(*shape, generator=self._generator) * scale
        return drawn.bfloat16().to(self.device, torch.float32)

    def leaf(self, values):
        self.leaves.append(values.requires_grad_())
        return values.clone()

    def rows(self, count):
        return self.leaf(self.numbers(count, self.width, scale=self.scale).to(self.dtype))

    def vector(self, length, scale=1):
        return self.leaf(self.numbers(length, scale=scale))

    def matrix(self, *, ones=False):
        matrix = SparseMatrix.of(awkward_matrix(), self.device, torch.bfloat16)
        return SparseMatrix(matrix.pattern, matrix.values.to(self.dtype) ** (not ones))

    def dropout(self):
        nodes = torch.arange(ROWS, device=self.device) * 3_000_001
        return Dropout(torch.tensor([2**63 - 12345], device=self.device), nodes, 0.5)


def _batch_norm(given, training):
    norm = nn.BatchNorm1d(given.width).to(given.device).train(training)
    with torch.no_grad():
        for tensor in (norm.weight, norm.bias, norm.running_mean):
            tensor.copy_(given.numbers(given.width))
    given.leaves += norm.parameters()
    alone = Partition(COLUMNS, ProcessGroup(given.device))
    return batch_norm_relu(alone, norm, given.rows(COLUMNS)), *norm.buffers()


def _softmax_aggregate(given, t):
    t = t and given.leaf(torch.tensor([t], device=given.device))
    return (softmax_aggregate(given.matrix(ones=True), given.rows(COLUMNS), t, given.width),)


def _weighted_softmax_aggregate(given):
    heavy = awkward_matrix() ** 9
    left, _ = relative_to_heaviest.scales(heavy.max(axis=1).toarray())
    matrix = SparseMatrix.of(
        sp.diags_array(left, format="csr") @ heavy, given.device, torch.bfloat16
    )
    weights = matrix.values.float()
    matrix = SparseMatrix(matrix.pattern, weights.to(given.dtype))
    return (softmax_aggregate(matrix, given.rows(COLUMNS), None, given.width, weights.log()),)


def _attention(given, *, weighted):
    edges, ends = (
        given.matrix().pattern,
        (given.rows(COLUMNS), given.vector(COLUMNS, 3), given.vector(ROWS, 3)),
    )
    return (attend(edges, *ends, given.numbers(len(edges.columns)) if weighted else None),)


def _cross_entropy(given):
    logits = given.numbers(ROWS, given.width, scale=given.scale).to(given.dtype)
    logits[:4] = 1  # ties go to the first class
    labels = torch.arange(ROWS, device=given.device) % given.width
    terms, gradient = cross_entropy(logits, labels, given.numbers(ROWS).abs(), given.width, True)
    return *terms, gradient


def _update(given):
    weights, means, kept, passed_over = (given.numbers(ROWS * given.width) for _ in range(4))
    first, state = weights.clone(), AdamState(weights, means, means**2, kept.to(given.dtype))
    for step in (1, 2, 70, 5000):
        gradients = given.numbers(len(weights), scale=given.scale).to(given.dtype).chunk(3)
        adam_step(weights.new_tensor(step), state, gradients, 0.1, 0.01)
    copy_if(weights.new_ones(()), weights, kept)
    copy_if(weights.new_zeros(()), weights, passed_over)
    return weights - first, *state, kept, passed_over


OPERATIONS = {
    "product": lambda g: (g.matrix() @ g.rows(COLUMNS),),
    "attention": lambda g: _attention(g, weighted=False),
    "weighted attention": lambda g: _attention(g, weighted=True),
    "weighted softmax aggregation": _weighted_softmax_aggregate,
    "softmax aggregation": lambda g: _softmax_aggregate(g, None),
    "softmax aggregation with t": lambda g: _softmax_aggregate(g, -0.5 / g.scale),
    "bias": lambda g: (activate(g.rows(ROWS), g.vector(g.width)),),
    "dropout": lambda g: (activate(g.rows(ROWS), dropout=g.dropout()),),
    "bias, ReLU and dropout": lambda g: (
        activate(g.rows(ROWS), g.vector(g.width), relu=True, dropout=g.dropout()),
    ),
    "sparse dropout": lambda g: (drop_entries(*vars(g.matrix()).values(), g.dropout()),),
    "batch norm": lambda g: _batch_norm(g, True),
    "batch norm in evaluation": lambda g: _batch_norm(g, False),
    "cross-entropy": _cross_entropy,
    "update": _update,
}


def outcome(operation, parts, *inputs):
    """The operation's results, and the gradients of its inputs."""
    given = Inputs(*inputs)
    with forcing(parts):
        results = OPERATIONS[operation](given)
        if results[0].requires_grad:
            results[0].backward(given.numbers(*results[0].shape).to(results[0].dtype))
    return [t.detach().double().cpu() for t in (*results, *(leaf.grad for leaf in given.leaves))]


def assert_forms_agree(operation, dtype, width, scale):
    expected = outcome(operation, PLAIN, torch.device("cpu"), torch.float32, width, scale)
    actual = outcome(operation, KERNELS_ALONE, DEVICE, dtype, width, scale)
    tolerance = 1e-4 if dtype == torch.float32 else 2e-2
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert ours.shape == theirs.shape
        assert theirs.norm() > 0 or not theirs.dim()
        assert (ours - theirs).norm() <= tolerance * theirs.norm(), f"result {number}"


FORM_CASES = [
    (operation, *case)
    for operation in OPERATIONS
    for case in [
        (torch.float32, 7, 1),
        (torch.float32, 50, 1000),
        (torch.float32, 135, 1),
        (torch.bfloat16, 48, 1),
    ]
]
