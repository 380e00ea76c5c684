"""The process that tries the GPUs for `gpu_check`. It may crash, so it reports as it goes."""

import json
import os
import sys
import warnings

import torch

from hpcgnn.cluster.machine import measure_gpu_memory
from hpcgnn.train.plug_ins import described


def main() -> None:
    """Takes how many GPUs to try, and whether to try the fast path too (1 or 0)."""
    count, tries_fast_path = map(int, sys.argv[1:])
    # Compilers and libraries write to stdout too.
    findings = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    warnings.simplefilter("ignore")

    def report(**found: object) -> None:
        print(json.dumps(found), file=findings, flush=True)

    names, uuids = [], []
    for index in range(count):
        try:
            name, uuid = try_plain_torch(index)
        except Exception as error:
            where = f" on GPU {index} of {count}" if count > 1 else ""
            report(fault=f"{described(error).rstrip('.')}{where}")
            return
        names.append(name)
        uuids.append(uuid)
    report(names=names, uuids=uuids, memory=measure_gpu_memory())

    one_of_each_kind = map(names.index, dict.fromkeys(names)) if tries_fast_path else ()
    report(fast_path_fault=next(filter(None, map(try_fast_path, one_of_each_kind)), None))


def try_plain_torch(index: int) -> tuple[str, str]:
    """Returns the GPU's name and UUID. Counting GPUs is no test: it works with any driver."""
    ones = torch.ones(8, 8, device=f"cuda:{index}")
    if (total := (ones @ ones).sum().item()) != 8**3:
        raise ArithmeticError(f"a matrix product summed to {total}, not {8**3}")
    properties = torch.cuda.get_device_properties(index)
    return properties.name, str(properties.uuid)


def try_fast_path(index: int) -> str | None:
    try:
        from hpcgnn.kernels.fast_path import fast_path
        from hpcgnn.train.self_check import check_fast_path

        if not fast_path(device := torch.device("cuda", index)).triton:
            return "Triton is not installed, or HPCGNN_FAST_PATH=0 is set"
        return check_fast_path(device)
    except Exception as error:
        return described(error)
