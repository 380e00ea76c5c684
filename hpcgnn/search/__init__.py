"""Studies: sampling trials, pruning them and choosing among them."""
