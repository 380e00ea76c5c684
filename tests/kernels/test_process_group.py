import json

import torch
from torch._C._distributed_c10d import _dump_fr_trace_json

from hpcgnn.kernels.process_group import ProcessGroup, joined


def test_exchanges_leave_no_records_among_the_tensors_of_the_heap(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with joined(ProcessGroup(), tmp_path / "meeting") as group:
        assert group.swap(torch.ones(2), [2], [2])().tolist() == [1, 1]
        assert not json.loads(_dump_fr_trace_json()).get("entries")
