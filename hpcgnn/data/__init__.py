"""Graphs: the catalogue, downloads, readers, the cache, partitions and the generator."""
