"""How near an epoch runs to the machine's measured matrix and memory rates."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.cases import Case
from benchmarks.markdown import header, row
from benchmarks.ours import epoch_of, our_trainer
from benchmarks.timing import fastest_epoch, in_new_process
from hpcgnn.nn.linear import Linear
from hpcgnn.registry import ENCODERS
from hpcgnn.train.hardware import DTYPES, choose_precision, tuned_process

_PRODUCTS = ("mm", "_linear_pointwise")


class _Counter(TorchDispatchMode):
    """The operations of dense products, and the bytes that all else reads or writes, each once."""

    operations = moved = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        if name in _PRODUCTS:
            self.operations += 2 * out.numel() * args[0].shape[1]
        elif not (func.is_view or "empty" in name):
            tensors = (leaf for leaf in tree_leaves((args, out)) if isinstance(leaf, Tensor))
            distinct = {id(tensor): tensor for tensor in tensors if tensor.layout == torch.strided}
            self.moved += sum(tensor.nbytes for tensor in distinct.values())
        return out


def efficiency(threads: int) -> None:
    matrix_rate, memory_rate = in_new_process(_rates, threads)
    print(
        f"\nA product runs at {matrix_rate / 1e6:.0f} GFLOP/s, "
        f"and a copy at {memory_rate / 1e6:.0f} GB/s."
    )
    header("Graph", "Model", "GFLOP", "GB", "ms", "Products, %", "With the bytes, %", labels=2)
    for case in (
        Case(dataset, model) for dataset in ("pubmed", "amazon-photo") for model in ENCODERS
    ):
        operations, moved, milliseconds = in_new_process(_count, case, threads)
        products, traffic = operations / matrix_rate, moved / memory_rate
        shares = (f"{100 * bound / milliseconds:.0f}" for bound in (products, products + traffic))
        row(case.dataset, case.model, operations / 1e9, f"{moved / 1e9:.2f}", milliseconds, *shares)


@torch.no_grad()
def _rates(threads: int) -> tuple[float, float]:
    """Operations and bytes a millisecond, at sizes that suit the machine best."""
    dtype = DTYPES[choose_precision("auto", torch.device("cpu"))]
    with tuned_process(threads):
        linear, x = Linear(1024, 1024).to(dtype), torch.randn(8192, 1024, dtype=dtype)
        source, target = torch.ones(2, 1 << 26)
        return (
            2 * 1024 * x.numel() / fastest_epoch(lambda: linear(x)),
            2 * source.nbytes / fastest_epoch(lambda: target.copy_(source)),
        )


def _count(case: Case, threads: int) -> tuple[int, int, float]:
    with tuned_process(threads):
        trainer = our_trainer(case.graph(), case.model, case.settings())
        milliseconds = fastest_epoch(lambda: trainer.run(1))
        with _Counter() as counter:
            epoch_of(trainer)
    return counter.operations, counter.moved, milliseconds
