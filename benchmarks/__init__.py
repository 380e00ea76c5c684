"""Timings of hpcgnn beside PyG. Run them from the checkout, as `python -m benchmarks.epoch`."""
