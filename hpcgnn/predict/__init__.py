"""From a store's results to a class for every node."""
