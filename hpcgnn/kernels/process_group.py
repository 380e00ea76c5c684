"""The processes that train one run together, and all that passes between them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from hpcgnn.kernels.folder_store import FolderStore

# A dead worker is noticed from outside within seconds. This only bounds a silent hang.
_LONGEST_WAIT = timedelta(minutes=30)
_CPU = torch.device("cpu")


class PeerLost(Exception):
    """Another worker of the run stopped answering."""


@dataclass(frozen=True)
class ProcessGroup:
    """One worker's place in its group. Every worker must make the same calls in the same order."""

    device: torch.device = _CPU
    rank: int = 0
    size: int = 1
    owners: np.ndarray | None = field(default=None, compare=False, repr=False)
    """Each node's rank. Without it, the workers own equal ranges of the node numbers."""
    in_blocks: bool | None = None
    """Whether activations are recomputed a block at a time. By default, only large ones are."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def owners_of(self, nodes: int) -> np.ndarray:
        if self.owners is not None:
            return self.owners
        return (np.arange(nodes) * self.size // nodes).astype(np.int16)

    def sum_(self, tensor: Tensor) -> Tensor:
        """Replace a contiguous tensor by its sum over the workers."""
        if self.size > 1:
            with _talking():
                dist.all_reduce(tensor)
        return tensor

    def total(self, number: int) -> int:
        if self.size == 1:
            return int(number)
        return int(self.sum_(torch.tensor([int(number)], device=self.device)))

    def summed(self, array: np.ndarray) -> np.ndarray:
        """The sum over the workers. It may overwrite `array`."""
        if self.size == 1:
            return array
        return self.sum_(torch.from_numpy(array).to(self.device)).cpu().numpy()

    def gather(self, array: np.ndarray) -> np.ndarray:
        """Every worker's array, stacked."""
        stack = np.zeros((self.size, *array.shape), array.dtype)
        stack[self.rank] = array
        return self.summed(stack)

    def swap(self, sent: Tensor, to_each: list[int], of_each: list[int]) -> Callable[[], Tensor]:
        """Start to send each worker its count of rows. The answer waits for the rows that come."""
        received = sent.new_empty(sum(of_each), *sent.shape[1:])
        with _talking():
            transfer = dist.all_to_all_single(received, sent, of_each, to_each, async_op=True)

        def arrival() -> Tensor:
            assert transfer is not None
            with _talking():
                transfer.wait()
            return received

        return arrival


@contextmanager
def joined(group: ProcessGroup, rendezvous: Path) -> Iterator[ProcessGroup]:
    """Meet the other workers through a folder that they all see, which needs no open port."""
    if group.device.type == "cuda":
        torch.cuda.set_device(group.device)
    else:
        # torch keeps a record of each exchange. Those land in the gaps that freed tensors leave,
        # so the next tensors no longer fit there, and the heap grows with every epoch.
        os.environ.setdefault("TORCH_FR_BUFFER_SIZE", "0")
    store = FolderStore(rendezvous, _LONGEST_WAIT)  # torch does not keep a Python store alive
    with _talking():
        dist.init_process_group(
            "nccl" if group.device.type == "cuda" else "gloo",
            store=store,
            rank=group.rank,
            world_size=group.size,
            timeout=_LONGEST_WAIT,
        )
    yield group
    dist.destroy_process_group()


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise PeerLost(str(error).partition("\n")[0]) from error
