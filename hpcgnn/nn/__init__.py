"""Layers and models, each written once against the graph context."""
