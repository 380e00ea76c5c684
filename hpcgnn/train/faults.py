"""What an error from torch means for the run and for the process that raised it."""

import re
from collections.abc import Iterator

import torch

# Only torch's own GPU allocator raises OutOfMemoryError. The driver, each vendor library, Triton
# and the CPU allocator raise a RuntimeError in words of their own.
_OUT_OF_MEMORY = re.compile(
    r"out[ _]?of[ _]?memory|alloc(ation)?_failed|allocate memory|bad_alloc|memory_error"
    r"|cudaErrorMemoryAllocation"
    r"|NOT_INITIALIZED when calling .\w+Create"  # a library had no room for its workspace
    r"|NVML_SUCCESS == r INTERNAL ASSERT",  # the allocator's way of saying so on a MIG slice
    re.IGNORECASE,
)
_FROM_THE_GPU = re.compile(
    r"\b(CUDA|HIP)( driver)? error\b|Triton Error \[|\b(CUBLAS|CUSPARSE|CUDNN)_STATUS_"
    r"|CUDA unknown error|No (CUDA|HIP) GPUs are available"
)


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        isinstance(each, MemoryError | torch.OutOfMemoryError)
        or (isinstance(each, RuntimeError | OSError) and _OUT_OF_MEMORY.search(str(each)))
        for each in _with_causes(error)
    )


def poisons_process(error: BaseException) -> bool:
    """Whether the process must not use its GPU again.

    After an illegal access, a failed assertion in a kernel or a hardware fault, every later CUDA
    call in the process fails. Some other CUDA errors pass, but a new process costs only seconds.
    """
    return any(
        isinstance(each, RuntimeError)
        and _FROM_THE_GPU.search(str(each))
        and not _OUT_OF_MEMORY.search(str(each))
        for each in _with_causes(error)
    )


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Cleaning up after a GPU's error often raises another, which would hide the first."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
