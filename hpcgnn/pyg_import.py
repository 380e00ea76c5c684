"""Lets PyG 2.8 be imported beside torch 2.16.

PyG calls `torch.jit.script` on two classes while it loads, and torch 2.16 has removed that name.
`hpcgnn-pyg.pth` installs the hook for programs that import PyG first. Both files can go
once a release of PyG no longer does so.
"""

import sys


class _RestoreJitScript:
    """An import hook, so that torch is not loaded, or changed, until somebody imports PyG."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "torch_geometric":
            import torch

            vars(torch.jit).setdefault("script", _script)


def _script(target: object, *args: object, **kwargs: object) -> object:
    """PyG's two classes work as plain Python, and compiling them would only print warnings."""
    if isinstance(target, type) and target.__module__.startswith("torch_geometric."):
        return target
    raise AttributeError("This release of torch has no torch.jit.script.")


def install_hook() -> None:
    sys.meta_path.insert(0, _RestoreJitScript())
