"""Reading a PyG `Data`, without importing PyG."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from hpcgnn.data.arrays import ArrayOptions, read_arrays
from hpcgnn.data.imported import Imported
from hpcgnn.errors import HpcgnnError


@runtime_checkable
class PygData(Protocol):
    def to_dict(self) -> dict[str, Any]: ...

    def is_directed(self) -> bool: ...


def read_pyg(data: PygData, options: ArrayOptions) -> Imported:
    import torch

    arrays = {}
    for name, value in data.to_dict().items():
        if isinstance(value, np.ndarray):
            arrays[name] = value
        elif isinstance(value, torch.Tensor):
            tensor = value.detach().cpu()
            tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
            if name == "x" and tensor.layout != torch.strided:
                matrix = tensor.to_sparse_csr()
                arrays["attr_data"] = matrix.values().numpy()
                arrays["attr_indices"] = matrix.col_indices().numpy()
                arrays["attr_indptr"] = matrix.crow_indices().numpy()
                arrays["attr_shape"] = np.array(matrix.shape)
            elif tensor.layout == torch.strided:
                arrays[name] = tensor.numpy()
        elif isinstance(value, list):
            is_plain = name in ("x", "y") or all(isinstance(item, str | int) for item in value)
            arrays[name] = np.array(value) if is_plain else np.empty(len(value), object)
    try:
        return read_arrays(arrays, options)
    except HpcgnnError as error:
        raise HpcgnnError(f"Cannot import this {type(data).__name__}. {error}") from error
