"""Zero channels that bring rows to a width at which a GPU loads them 16 bytes at a time.

Activations and weight matrices are padded. Vectors, such as a bias, keep their length, and the
kernels keep the channels beyond it at zero. So the padding never gets a gradient.
"""

from torch import Tensor
from torch.nn.functional import pad


def aligned(width: int) -> int:
    """Triton vectorises at multiples of 16. Wide rows can afford whole cache lines."""
    multiple = 16 if width <= 256 else 64
    return -(-width // multiple) * multiple


def resized(x: Tensor, *shape: int) -> Tensor:
    """x, with its last dimensions cut or filled with zeros to `shape`."""
    changes = [wanted - had for wanted, had in zip(shape[::-1], x.shape[::-1], strict=False)]
    return pad(x, [side for change in changes for side in (0, change)]) if any(changes) else x
