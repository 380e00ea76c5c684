"""Learners turn a task into a fitted model. Ensembles and calibration wrap fitted models."""
