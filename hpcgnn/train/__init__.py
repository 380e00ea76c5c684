"""One run: its settings, the training loop and its scores. It needs neither Ray nor a store."""
