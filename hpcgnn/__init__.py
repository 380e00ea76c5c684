"""A fast batch runner for node-classification studies. The Python entry point is `hpcgnn.api`."""

from hpcgnn.pyg_import import install_hook

__version__ = "0.5.2"

install_hook()
