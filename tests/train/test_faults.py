import pytest
import torch

from hpcgnn.train.faults import is_out_of_memory, poisons_process

OUT_OF_MEMORY = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    torch.AcceleratorError("CUDA error: out of memory\nSearch for `cudaErrorMemoryAllocation'"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    RuntimeError("Triton Error [CUDA]: out of memory"),
    RuntimeError("HIP error: out of memory"),
    RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":1016'),
    MemoryError(),
]
POISONING = [
    torch.AcceleratorError("CUDA error: an illegal memory access was encountered"),
    torch.AcceleratorError("CUDA error: device-side assert triggered"),
    RuntimeError("CUDA error: uncorrectable ECC error encountered"),
    RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx(...)`"),
    RuntimeError("Triton Error [CUDA]: misaligned address"),
    RuntimeError("HIP error: unspecified launch failure"),
]
NEITHER = [
    RuntimeError("mat1 and mat2 shapes cannot be multiplied (3x4 and 5x6)"),
    RuntimeError("Expected all tensors to be on the same device, but found cuda:0 and cpu!"),
    KeyError("out of memory"),
]


@pytest.mark.parametrize("error", [*OUT_OF_MEMORY, *POISONING, *NEITHER], ids=str)
def test_errors_are_told_apart_also_behind_a_later_one(error):
    later = ValueError("while cleaning up")
    later.__context__ = error
    for each in (error, later):
        assert is_out_of_memory(each) == (error in OUT_OF_MEMORY)
        assert poisons_process(each) == (error in POISONING)


def test_the_cpu_allocator_s_error_is_lack_of_memory():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(1 << 55)
    assert is_out_of_memory(caught.value)
