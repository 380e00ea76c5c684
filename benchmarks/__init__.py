"""Timings of hpcgnn beside PyG. Run them from the checkout, as `python -m benchmarks.epoch`."""

import hpcgnn  # noqa: F401 - PyG cannot be imported before it (see hpcgnn/pyg_import.py)
