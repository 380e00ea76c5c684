"""Graphs: the catalogue, downloads, readers, the cache, splits, noise and the generator."""
