"""A fast batch runner for node-classification studies. The Python entry point is `hpcgnn.api`."""

__version__ = "0.2.0"
