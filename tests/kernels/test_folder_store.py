from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from hpcgnn.kernels.folder_store import FolderStore


def test_workers_wait_for_each_others_keys_and_count_together(tmp_path):
    stores = [FolderStore(tmp_path / "meeting", timedelta(seconds=60)) for _ in range(4)]

    def meet(rank):
        stores[rank].set(f"address/{rank}", bytes([rank, 0, 255]))
        return stores[rank].get(f"address/{(rank + 1) % 4}")[0], stores[rank].add("count", 2)

    assert not stores[0].check(["address/1"])
    with ThreadPoolExecutor(4) as pool:
        neighbours, counts = zip(*pool.map(meet, range(4)), strict=True)
    assert (neighbours, sorted(counts)) == ((1, 2, 3, 0), [2, 4, 6, 8])
    assert stores[0].add("count", 0) == 8
    with pytest.raises(RuntimeError, match="No worker wrote absent"):
        stores[0].wait(["absent"], timedelta(seconds=0.01))
