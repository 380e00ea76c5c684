"""The grids that ship with hpcgnn, installed as `hpcgnn.tuning`."""
