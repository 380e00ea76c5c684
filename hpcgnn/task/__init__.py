"""The problem that a run solves: its split, its noise and its metrics."""
