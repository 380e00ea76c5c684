"""The results folder, which is the only state there is."""
